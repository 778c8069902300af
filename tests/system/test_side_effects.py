"""Which commands may create or migrate a database, and that the others leave no file behind."""

import shlex
import sqlite3
import subprocess
import sys
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import pytest

from argos_site.server.subprocess_runner import ArgosRunner, get_sanitized_environment
from tests.support.servers import create_temporary_database

pytestmark = pytest.mark.system

ROOT = Path(__file__).parents[2]
CATALOGUE = "sku,name,price,stock\nM-1,Mug,10.00,5\n"


def run_shell(command, directory, **variables):
    """Run `command` as cron would: in `directory`, with none of Argos's variables."""
    script = f'argos() {{ {shlex.quote(sys.executable)} -m argos_site "$@"; }}; {command}'
    environment = get_sanitized_environment() | variables
    return subprocess.run(["sh", "-c", script], cwd=directory, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    "command",
    ["argos serve --help", "argos makemigrations --check", "argos replay_log /dev/null", "argos topology verify"],
)
def test_command_that_needs_no_database_creates_no_file(tmp_path, command):
    result = run_shell(command, tmp_path)
    assert result.returncode == 0, result.stderr
    assert list(tmp_path.iterdir()) == []


def test_version_is_the_package_version(tmp_path):
    assert run_shell("argos --version", tmp_path).stdout.strip() == version("argos-mesh")


def test_help_lists_argos_commands_first_and_creates_no_file(tmp_path):
    output = run_shell("argos help", tmp_path).stdout
    assert output.index("  serve ") < output.index("clearsessions")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "command",
    ["bans add 203.0.113.7", "import_products /dev/null --dry-run", "dumpdata", "migrate --check", "doctor"],
)
def test_command_without_database_fails_with_the_path(tmp_path, command):
    result = run_shell(f"argos {command}", tmp_path, ARGOS_DATA_DIR=str(tmp_path))
    assert result.returncode == 1
    assert f"no Argos database at {tmp_path}/argos.sqlite3" in result.stdout + result.stderr
    assert list(tmp_path.iterdir()) == []


def test_documented_cron_line_keeps_the_edge_bans_without_the_service_environment(tmp_path):
    [line] = [
        line for line in (ROOT / "docs/reference/rules.md").read_text().splitlines() if "argos bans export >" in line
    ]
    (edge_bans := tmp_path / "bans.conf").write_text("deny 203.0.113.7;\n")
    line = line.replace("/etc/nginx/argos-bans", str(tmp_path)).replace("nginx -s reload", "true")
    result = run_shell(line, tmp_path)
    assert result.returncode == 1
    assert f"{tmp_path}/argos-data/argos.sqlite3" in result.stderr
    assert edge_bans.read_text() == "deny 203.0.113.7;\n"
    assert not (tmp_path / "argos-data").exists()


def test_import_creates_a_new_database_but_only_migrate_upgrades_it(tmp_path):
    argos, database_path = ArgosRunner(tmp_path / "data"), tmp_path / "data/argos.sqlite3"
    (catalogue := tmp_path / "products.csv").write_text(CATALOGUE)
    assert f"Created a new database at {database_path}" in argos.run("import_products", str(catalogue)).stderr
    assert database_path.parent.stat().st_mode & 0o777 == 0o700
    secret_key = (tmp_path / "data/secret_key").read_text()

    argos.get_output("migrate", "sessions", "zero")
    for command in (["create_api_key", "x", "--scope", "sell"], ["import_products", str(catalogue)], ["bans", "list"]):
        result = argos.run(*command)
        assert result.returncode == 1
        assert f"schema of {database_path} is out of date" in result.stderr
    with closing(sqlite3.connect(database_path)) as database:
        assert database.execute("SELECT name FROM django_migrations WHERE app = 'sessions'").fetchall() == []

    argos.get_output("migrate")
    assert (
        argos.get_output("shell", "-v0", "-c", "from django.conf import settings; print(settings.SECRET_KEY)")
        == secret_key
    )


def test_empty_postgres_database_is_named_and_not_migrated_by_an_export(tmp_path):
    with create_temporary_database() as url:
        argos, name = ArgosRunner(tmp_path, DATABASE_URL=url), url.rpartition("/")[2].partition("?")[0]
        result = argos.run("bans", "export")
        assert result.returncode == 1
        assert f"/{name}." in result.stderr
        assert "Created a new database" in argos.run("create_api_key", "x", "--scope", "sell").stderr


def test_pytest_plugin_creates_no_file(tmp_path):
    (test_path := tmp_path / "test_admin.py").write_text(
        "def test_login(event_bus, admin_client):\n    assert admin_client.get('/admin/').status_code == 200\n"
    )
    options = "--ds argos_site.settings -p argos_site.bus.testing -p no:cacheprovider"
    result = run_shell(f"{shlex.quote(sys.executable)} -B -m pytest {options}", tmp_path)
    assert "1 passed" in result.stdout
    assert list(tmp_path.iterdir()) == [test_path]
