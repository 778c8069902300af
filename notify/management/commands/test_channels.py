from typing import Any

from django.core.management.base import CommandError

from argos_site.core.errors import UnavailableError
from argos_site.management.base import DatabaseCommand
from notify.channels.deliveries import send_test_notification
from notify.channels.identities import get_channels


class Command(DatabaseCommand):
    help = "Send a test message through each alert channel."

    def handle(self, *args: Any, **options: Any) -> None:
        if not (configured := list(get_channels())):
            raise CommandError("There is no channel. Set ARGOS_NOTIFY_URLS, or EMAIL_URL and ARGOS_ALERT_EMAILS.")
        failures = []
        for channel in configured:
            try:
                send_test_notification(channel)
                self.stdout.write(f"{channel}: sent")
            except UnavailableError as error:
                failures.append(str(error))
        if failures:
            raise CommandError(" ".join(failures))
