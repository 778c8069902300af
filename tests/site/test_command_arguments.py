import pytest
from django.core.management import CommandError

from argos_site.core.errors import InvalidInputError
from sentinel.models import AllowedAddress
from tests.support.commands import run_command
from tests.support.shop import BOT_ADDRESS


@pytest.mark.parametrize(
    ("command_line", "expected_message"),
    [
        (f"bans add {BOT_ADDRESS} --for soon", "--for: expected a duration"),
        (f"allowlist add {BOT_ADDRESS} --for 0", "--for: expected a duration"),
        ("dead_letters list --limit 0", "--limit: expected a positive integer"),
        ("export_orders --since 2027-13-01", "--since: month must be in 1..12"),
        ("serve --workers two", "--workers: expected a positive integer"),
        ("topology verify --management-url 127.0.0.1:1", "--management-url: expected a URL that starts with https://"),
    ],
)
def test_invalid_option_error_names_the_cause(command_line, expected_message):
    with pytest.raises(CommandError, match=expected_message):
        run_command(*command_line.split())


def test_overlong_allowlist_reason_is_refused(event_bus):
    with pytest.raises(InvalidInputError, match="501 characters"):
        run_command("allowlist", "add", BOT_ADDRESS, "--reason", "x" * 501)
    assert not AllowedAddress.objects.exists()
