from django.apps import AppConfig
from django.core import checks


class NotifyConfig(AppConfig):
    name = "notify"
    menu = {
        "incident": "emergency_home",
        "alert": "notifications",
        "silence": "notifications_off",
        "channel": "campaign",
        "delivery": "outgoing_mail",
        "ordernotification": "forward_to_inbox",
    }
    roles = {"Support": ["view_incident", "view_alert", "view_ordernotification"]}

    def ready(self) -> None:
        # These modules import models, which are not loaded before ready().
        from argos_site.runtime.scheduler import background_services
        from notify.channels.database_outage import run_outage_pager
        from notify.channels.deliveries import run_sender_loops
        from notify.checks import check_channels, check_webhooks
        from notify.order_notifications.destinations import run_order_senders

        checks.register(check_channels)
        checks.register(check_webhooks)
        background_services.append(run_order_senders)
        background_services.append(run_sender_loops)
        background_services.append(run_outage_pager)
