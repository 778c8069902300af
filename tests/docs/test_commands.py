from argos_site.management.catalog import load_argos_commands
from tests.docs.command_reference import PAGE_PATH, render_page


def test_command_reference_matches_parsers():
    assert PAGE_PATH.read_text() == render_page(), "Run `python -m tests.docs.command_reference`."


def test_task_table_links_to_every_command():
    page = PAGE_PATH.read_text()
    assert [name for name in load_argos_commands() if f"[`{name}`](#{name})" not in page] == []
