from importlib import import_module

from django.apps import AppConfig
from django.db.models.signals import post_migrate
from django.utils.module_loading import autodiscover_modules


class SiteConfig(AppConfig):
    name = "argos_site"
    verbose_name = "Access"

    def ready(self) -> None:
        post_migrate.connect(import_module("argos_site.backoffice.roles").grant_roles)
        import_module("argos_site.backoffice.account_history")  # connects its receivers
        autodiscover_modules("actors", "jobs")
        import_module("argos_site.checks")
