"""The `argos` command, which is also `manage.py`."""

import os
import sys
from importlib.metadata import version

import django
from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line
from django.db import OperationalError

from argos_site.core.errors import ArgosError
from argos_site.db.schema import describe_database
from argos_site.management.catalog import format_help, prepare_external_command
lazy from argos_site.server.subprocess_runner import get_sanitized_environment


def run_command(arguments: list[str]) -> None:
    match arguments:
        case ["--version" | "version"]:
            print(version("argos-mesh"))
        case [] | ["help" | "--help" | "-h"]:
            django.setup()
            print(format_help())
        case [name, *options]:
            if {"--help", "-h"} & set(options):
                django.setup()  # Django would suppress an invalid setting's error, and then fail on an import
            else:
                prepare_external_command(name, options)
            execute_from_command_line(["argos", *arguments])


def discard_settings() -> None:
    """Remove Argos's variables from the environment, and disable the .env file."""
    environment = get_sanitized_environment()
    os.environ.clear()
    os.environ.update(environment)


def main() -> None:
    if sys.argv[1:2] == ["demo"]:
        discard_settings()
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "argos_site.settings")
    try:
        run_command(sys.argv[1:])
    except (ArgosError, ImproperlyConfigured) as error:
        sys.exit(f"argos: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    except OperationalError as error:
        sys.exit(f"argos: cannot use the database {describe_database()} (see DATABASE_URL): {error}")


if __name__ == "__main__":
    main()
