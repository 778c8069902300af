from django.conf import settings

from argos_site.bus import outbox
from argos_site.bus.backends.registry import register_broker
from argos_site.bus.signed import config, publishing, retention
from argos_site.bus.signed.consumers import install_consumers
from argos_site.runtime import scheduler


def install_event_api() -> None:
    """Enable the consumers and the publisher that EVENT_API configures. An invalid key aborts start-up."""
    applications, has_signing_key = config.get_trusted_applications(), config.PRIVATE_KEY in settings.EVENT_API
    if applications or has_signing_key:
        config.get_broker_url()  # an invalid URL also aborts start-up
        register_broker(config.BROKER, config.get_broker_url)
    for application in applications:
        config.get_verifier_config(application)
        install_consumers(application)
    if retention.APPLICATION in applications:
        scheduler.periodic(seconds=3600)(retention.delete_expired_dead_letters)
    if has_signing_key:
        config.get_signing_key()
        for category in publishing.CATEGORIES:
            config.add_event_exchange(publishing.APPLICATION, category)
        outbox.post_publish_hooks.append(publishing.store_copies_for_signing)
        scheduler.background_services.append(lambda: publishing.signing_relay)
