"""For a WSGI server: `gunicorn argos_site.wsgi`. `argos serve` uses `argos_site.asgi`, which is far faster."""

import os

import django

lazy from argos_site.server.wsgi_application import WsgiApplicationWithServices  # it imports models

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "argos_site.settings")
django.setup(set_prefix=False)

application = WsgiApplicationWithServices()
