"""Argument types and options that several commands share."""

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable

from argos_site.core.durations import parse_duration


def make_argument_type[Value](parse: Callable[[str], Value]) -> Callable[[str], Value]:
    """Show the message of `parse`'s ValueError. argparse would replace it with the function's name."""

    def parse_argument(text: str) -> Value:
        try:
            return parse(text)
        except ValueError as error:
            raise ArgumentTypeError(str(error)) from None

    return parse_argument


def add_duration_and_reason_options(parser: ArgumentParser, *, default_duration: str | None = None) -> None:
    """Add `--for`, which sets `seconds`, and `--reason`. Without `--for` or a default, `seconds` is None."""
    parser.add_argument(
        "--for",
        dest="seconds",
        type=make_argument_type(parse_duration),
        default=default_duration,
        metavar="DURATION",
        help=f"such as 90s, 10m, 2h or 7d (default: {default_duration or 'permanent'})",
    )
    parser.add_argument("--reason", default="", help="a note for other staff")
