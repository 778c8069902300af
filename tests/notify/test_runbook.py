import ast
import re
from pathlib import Path

import pytest
from django.urls import resolve

from notify.runbook import FALLBACK_SECTION, get_runbook_path, get_section_titles, read_runbook, render_runbook
from sentinel.rules.definitions import DEFAULTS

ROOT = Path(__file__).parents[2]
ALERT_FUNCTIONS = {
    "raise_alert",
    "report_condition",
    "build_alert_message",
    "build_notification",
    "report_waiting_rows",
}
# These expressions forward the type of a rule, of an incident, or of another call to ALERT_FUNCTIONS.
FORWARDED_TYPES = {"type", "alert_type", "violation.rule.alert_type", "incident.type", "incidents[0].type"}
SECTIONS = dict(re.findall(r"^## (.+?)\n(.*?)(?=^## |\Z)", read_runbook(), re.MULTILINE | re.DOTALL))


def find_alert_types(path):
    """Yield each literal or module constant that `path` passes to an alert function as its type."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    constants = {ast.unparse(node.targets[0]): node.value for node in nodes if isinstance(node, ast.Assign)}
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        if ast.unparse(call.func).rpartition(".")[2] not in ALERT_FUNCTIONS:
            continue
        for keyword in call.keywords:
            if keyword.arg in ("type", "alert_type") and (source := ast.unparse(keyword.value)) not in FORWARDED_TYPES:
                value = constants.get(source, keyword.value)
                assert isinstance(value, ast.Constant), f"{path}:{call.lineno}: cannot resolve the alert type {source}"
                yield value.value


@pytest.fixture(scope="module")
def alert_types():
    paths = [
        path
        for package in ["argos_site", "orders", "sentinel", "notify", "warehouse"]
        for path in (ROOT / package).rglob("*.py")
        if any(name in path.read_text() for name in ALERT_FUNCTIONS)
    ]
    rule_types = {rule.alert_type for rule in DEFAULTS.values()}
    return rule_types | {alert_type for path in paths for alert_type in find_alert_types(path)}


def test_alert_sections_match_alert_types(alert_types):
    alert_sections = {title for title, text in SECTIONS.items() if "**Meaning:**" in text}
    assert alert_sections == alert_types | {FALLBACK_SECTION}


def test_every_alert_section_describes_effect_on_buyers(alert_types):
    assert [title for title in alert_types if "**Buyers:**" not in SECTIONS[title]] == []


def test_every_alert_section_has_a_code_block(alert_types):
    assert [title for title in alert_types if "\n\n    " not in SECTIONS[title]] == []


def test_curl_commands_use_existing_paths():
    paths = re.findall(r'"\$SHOP(/[^"?]+)', read_runbook())
    assert {resolve(path.replace("ID", "1")).namespace for path in paths} == {resolve("/bus/status").namespace}


def test_restore_commands_match_backup_guide():
    commands = re.findall(r"^    (.+)$", SECTIONS["Restoring a backup"], re.MULTILINE)
    guide_lines = (ROOT / "docs/how-to/back-up-and-restore.md").read_text().splitlines()
    assert commands
    assert set(commands) - {line.strip() for line in guide_lines} == set()


def test_rendered_runbook_links_only_to_its_own_sections():
    html = render_runbook()
    assert set(re.findall(r'href="([^"]+)"', html)) <= {f"#{anchor}" for anchor in re.findall(r'id="([^"]+)"', html)}


def test_every_section_has_the_anchor_that_pages_link_to(admin_client):
    html = admin_client.get(get_runbook_path("DDoS Attack")).text
    expected_anchors = [get_runbook_path(title).partition("#")[2] for title in get_section_titles()]
    assert re.findall(r'<h2 id="([^"]+)"', html) == expected_anchors


def test_page_links_to_its_section(webhook_channel, webhook, publish_alert, advance_and_get_titles):
    publish_alert(type="DDoS Attack")
    publish_alert(type="Peer Alert")
    advance_and_get_titles()
    assert [message["message"].splitlines()[-1] for message in webhook.messages] == [
        "Runbook: https://shop.example/admin/notify/incident/runbook/#ddos-attack",
        "Runbook: https://shop.example/admin/notify/incident/runbook/#other-alerts",
    ]
