"""Compares the tables of roles and settings with the code."""

import ast
import re

import pytest
from django.contrib.auth.models import Group, User

from argos_site.backoffice.dashboard import get_navigation
from tests.docs.pages import ROOT, read_page


def read_table_rows(page_name, heading):
    """Return the cells of each row, including the header, of the first table after `heading`."""
    section = read_page(f"reference/{page_name}").partition(f"## {heading}\n")[2]
    lines = re.search(r"(^\|.*\n)+", section, re.MULTILINE)[0].splitlines()
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if not line.startswith("|--")]


def get_access_level(group, page_url):
    model_name = page_url.split("/")[-2]
    codenames = group.permissions.filter(content_type__model=model_name).values_list("codename", flat=True)
    actions = tuple(sorted(codename.partition("_")[0] for codename in codenames))
    return {(): "", ("view",): "View", ("change", "view"): "Act"}[actions]


@pytest.mark.django_db
def test_roles_table_matches_menu_and_group_permissions(rf):
    request, groups = rf.get("/admin/"), list(Group.objects.order_by("name"))
    request.user = User(is_staff=True, is_superuser=True)
    pages = [item for section in get_navigation(request) if section["title"] for item in section["items"]]
    expected_rows = [
        ["Page", *(group.name for group in groups)],
        *([page["title"], *(get_access_level(group, page["link"]) for group in groups)] for page in pages),
    ]
    assert [[title, *levels] for title, _, *levels in read_table_rows("admin.md", "Roles")] == expected_rows


def test_settings_tables_match_literal_defaults():
    page = read_page("reference/settings.md")
    documented_defaults = dict(re.findall(r"^\| `(\w+)` \| `?([^|`]*?)`? ?\|.+\|$", page, re.MULTILINE))
    expected_defaults = {
        node.args[0].value: str(default).lower() if isinstance(default, bool) else str(default)
        for node in ast.walk(ast.parse((ROOT / "argos_site/settings.py").read_text()))
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "read_setting"
        if isinstance(node.args[2], ast.Constant) and (default := node.args[2].value) not in ("", None)
    }
    assert len(expected_defaults) > 20
    assert {name: documented_defaults.get(name) for name in expected_defaults} == expected_defaults


def test_every_setting_is_documented():
    names = re.findall(r'read_setting\(\s*"(\w+)"', (ROOT / "argos_site/settings.py").read_text())
    assert len(names) > 30
    assert [name for name in names if f"`{name}`" not in read_page("reference/settings.md")] == []
