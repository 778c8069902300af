"""Checks the tables in docs/reference/rules.md against the sentinel's code."""

from argos_site.core.addresses import parse_proxies, resolve_client_address
from argos_site.core.durations import format_duration
from sentinel.rules.definitions import DEFAULTS
from tests.docs.pages import read_page
from tests.docs.tables import get_table_rows

PAGE = read_page("reference/rules.md")


def get_table_values(first_column_title):
    """Return the table's rows, as lists of cells without enclosing backticks."""
    return [[cell.strip("`") for cell in row] for row in get_table_rows(PAGE, first_column_title)]


def test_rule_table_matches_the_defaults():
    assert get_table_values("Rule") == [
        [
            rule.name,
            f"{rule.threshold:,}",
            format_duration(rule.window),
            rule.action,
            ", ".join(action for action in rule.actions if action != rule.action),
            rule.severity,
            rule.alert_type,
        ]
        for rule in DEFAULTS.values()
    ]


def test_every_rule_has_a_description():
    assert [name for name in DEFAULTS if f"\n**`{name}`** " not in PAGE] == []


def test_proxy_example_matches_the_resolver():
    proxies = parse_proxies(PAGE.partition("With `ARGOS_TRUSTED_PROXIES=")[2].partition("`")[0])
    remote_addresses, forwarded_lists, expected_clients, _ = zip(*get_table_values("Connection from"), strict=True)
    clients = tuple(
        resolve_client_address(remote_address, forwarded_for, proxies).client
        for remote_address, forwarded_for in zip(remote_addresses, forwarded_lists, strict=True)
    )
    assert clients == expected_clients
