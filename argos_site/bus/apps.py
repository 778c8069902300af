from django.apps import AppConfig
from django.conf import settings
from django.core.signals import setting_changed


class BusConfig(AppConfig):
    name = "argos_site.bus"
    verbose_name = "Bus"
    menu = {"deadletter": "report"}

    def ready(self) -> None:
        from argos_site.bus.backends.rabbitmq.urls import validate_broker_url
        from argos_site.bus.backends.registry import reset_buses  # imports models

        setting_changed.connect(reset_buses)
        if settings.ARGOS_BROKER_URL:
            validate_broker_url("ARGOS_BROKER_URL", settings.ARGOS_BROKER_URL)
        if settings.EVENT_API:
            from argos_site.bus.signed.setup import install_event_api  # loads cryptography, which is slow

            install_event_api()
