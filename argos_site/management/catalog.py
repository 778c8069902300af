"""Distinguishes Argos's commands from those of Django and other apps, for `argos help` and the schema check."""

from argparse import ArgumentParser
from textwrap import fill

import django
from django.core.management import get_commands, load_command_class
from django.core.management.base import BaseCommand, handle_default_options
from django.db import connection

from argos_site.db import schema

_ARGOS_PACKAGES = {"argos_site", "orders", "sentinel", "notify", "warehouse"}
_SCHEMA_INSPECTION_COMMANDS = {"dbshell", "inspectdb", "showmigrations"}
_SOURCE_CODE_COMMANDS = {
    *("check", "makemigrations", "optimizemigration", "sqlmigrate", "squashmigrations", "startapp", "startproject"),
    *("collectstatic", "findstatic", "compilemessages", "makemessages", "export_openapi_schema", "test"),
}


def _is_argos_app(app_name: str) -> bool:
    return app_name.partition(".")[0] in _ARGOS_PACKAGES


def load_argos_commands() -> dict[str, BaseCommand]:
    return {name: load_command_class(app, name) for name, app in sorted(get_commands().items()) if _is_argos_app(app)}


def format_help() -> str:
    commands = load_argos_commands()
    summaries = [
        fill(command.help, 110, initial_indent=f"  {name:<20}", subsequent_indent=" " * 22)
        for name, command in commands.items()
    ]
    other_names = ", ".join(sorted(get_commands().keys() - commands.keys()))
    return "\n".join(
        [
            "Usage: argos COMMAND [OPTIONS]. `argos help COMMAND` lists a command's options.",
            "\nArgos commands:",
            *summaries,
            "\nCommands of Django and other apps:",
            fill(other_names, 110, initial_indent="  ", subsequent_indent="  "),
        ]
    )


def prepare_external_command(name: str, options: list[str]) -> None:
    """Give another app's command the schema check that `DatabaseCommand` gives to Argos's commands."""
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--settings")
    parser.add_argument("--pythonpath")
    handle_default_options(parser.parse_known_args(options)[0])  # they decide which database is checked
    django.setup()
    app_name = get_commands().get(name)
    if app_name is None or _is_argos_app(app_name):
        return
    if name in _SCHEMA_INSPECTION_COMMANDS:
        schema.require_database()
    elif name not in _SOURCE_CODE_COMMANDS:
        schema.require_current_schema()
    elif schema.is_sqlite_file_missing():
        connection.settings_dict["NAME"] = ":memory:"  # system checks connect, to query SQLite's features
