"""Generates the sections of docs/reference/commands.md. Run it as `python -m tests.docs.command_reference`."""

import os
from argparse import ArgumentParser, HelpFormatter
from functools import partial
from pathlib import Path

import django

lazy from argos_site.management.catalog import load_argos_commands

PAGE_PATH = Path(__file__).parents[2] / "docs/reference/commands.md"
MARKER_END = " -->\n"
DJANGO_COMMANDS = {"changepassword", "createsuperuser", "migrate"}


def format_parser_help(name, command):
    """Return the help of `command` and of its subcommands, without the options that Django adds to every command."""
    parsers = []

    class RecordingParser(ArgumentParser):  # `add_subparsers` creates parsers of the same class
        def __init__(self, **options):
            formatter_class = partial(HelpFormatter, width=110, max_help_position=32)
            super().__init__(**options | {"add_help": False, "color": False, "formatter_class": formatter_class})
            parsers.append(self)

    command.add_arguments(RecordingParser(prog=f"argos {name}"))
    return [parser.format_help() for parser in parsers if parser.format_help() != f"usage: {parser.prog}\n"]


def render_section(name, command):
    if name in DJANGO_COMMANDS:
        return f"\n## {name}\n\n{command.help} It has Django's options, which `argos help {name}` lists.\n"
    blocks = "".join(f"\n```text\n{text}```\n" for text in format_parser_help(name, command))
    return f"\n## {name}\n\n{command.help}\n{blocks}"


def render_page():
    introduction = PAGE_PATH.read_text().partition(MARKER_END)[0]
    return introduction + MARKER_END + "".join(render_section(*item) for item in load_argos_commands().items())


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    PAGE_PATH.write_text(render_page())
