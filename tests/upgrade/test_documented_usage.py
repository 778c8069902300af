"""The examples and command lines in the first release's manual still work."""

import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from django.core.management import get_commands, load_command_class

from tests.upgrade.installation import get_clean_environment

MANUAL = Path(__file__).parent / "format_1/manual"


@pytest.mark.system
@pytest.mark.parametrize("app", ["loyalty", "myshop"])
def test_example_app_passes_its_documented_test(tmp_path, app):
    # The .txt suffix keeps formatters, refactoring tools and pytest's collection away from the frozen files.
    for source in (MANUAL / app).rglob("*.py.txt"):
        destination = tmp_path / source.relative_to(MANUAL / app).with_suffix("")
        destination.parent.mkdir(parents=True, exist_ok=True)
        destination.write_text(source.read_text())
    (tmp_path / app / "__init__.py").touch()
    command = [sys.executable, "-m", "pytest", "--ds", "argos_site.settings", "-p", "argos_site.bus.testing"]
    environment = get_clean_environment() | {"ARGOS_EXTRA_APPS": app}
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert "1 passed" in result.stdout, result.stdout + result.stderr


@pytest.mark.parametrize("command_line", (MANUAL / "commands.txt").read_text().splitlines())
def test_documented_command_line_parses(command_line):
    program, name, *arguments = shlex.split(command_line)
    parser = load_command_class(get_commands()[name], name).create_parser(program, name)
    _, unknown_arguments = parser.parse_known_args(arguments)
    assert unknown_arguments == []
