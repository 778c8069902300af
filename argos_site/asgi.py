"""The application that `argos serve` runs, for any ASGI server that supports the lifespan protocol."""

import os

import django

lazy from argos_site.server.asgi_application import AsgiApplication  # it imports models

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "argos_site.settings")
django.setup(set_prefix=False)

application = AsgiApplication()
