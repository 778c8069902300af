from collections.abc import Iterator

from argos_site.runtime.diagnostics import Finding, examination, make_warning
from notify.channels.deliveries import get_failing_channels
from notify.channels.transports import find_unencrypted_urls, get_transports
from notify.order_notifications.failures import get_failing_destinations


@examination("Alert channels")
def check_alert_channels() -> Iterator[Finding]:
    if not get_transports():
        yield make_warning(
            "Alerts are archived, but no channel is configured.",
            "Set ARGOS_NOTIFY_URLS, or EMAIL_URL and ARGOS_ALERT_EMAILS.",
        )
    for number, _ in find_unencrypted_urls():
        yield make_warning(
            f"URL number {number} in ARGOS_NOTIFY_URLS sends a password to another host without TLS.",
            "Use the service's TLS scheme, such as jsons://, unless the network between the hosts is private.",
        )
    for channel in get_failing_channels():
        yield Finding(
            f"{channel} keeps failing: {channel.last_error}.", "Correct its URL, then run `argos test_channels`."
        )


@examination("Order mails and webhooks")
def check_order_notifications() -> Iterator[Finding]:
    for destination in get_failing_destinations():
        yield Finding(
            destination.describe(), "Correct the cause, then retry them under Order notifications in the admin."
        )
