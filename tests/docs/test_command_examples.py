"""Parses each `argos` command line in the manual with that command's own parser."""

import re
import shlex

import pytest
from django.core.management import CommandError, get_commands, load_command_class

from tests.docs.pages import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
# `argos` as a program: at the start of a line or a pipeline stage, after variable assignments, or in a container.
INVOCATION = re.compile(r"(?:^|[|(] ?|&& |exec (?:-T )?argos )(?:\$ )?(?:\w+=\S+ )*(?:\S*/bin/)?argos (.+)")
BUILT_IN_NAMES = {"help", "--help", "--version", "version", "COMMAND"}
PLACEHOLDER_VALUES = {
    **dict.fromkeys(["ID", "N", "ORDER"], "1"),
    **dict.fromkeys(["DAY", "TIME", "YYYY-MM-DD"], "2027-01-01"),
    "HOST:PORT": "127.0.0.1:8080",
    "RULE=N": "request_rate=1",
    "STATUS": "placed",
}


def split_arguments(text):
    """Return the words before the first shell operator. A synopsis loses its brackets and extra alternatives."""
    text = re.sub(r"[][]|\.\.\.|(?<=\w)(?:\\?\|[\w-]+)+", "", text)
    lexer = shlex.shlex(text, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    arguments = []
    for word in lexer:
        if word[:1] in tuple(lexer.punctuation_chars):
            break
        arguments.append(PLACEHOLDER_VALUES.get(word, word))
    return arguments


def find_command_lines(markdown):
    """Yield each invocation's arguments, and whether it is in a code block and must therefore be complete."""
    for line in markdown.replace("\\\n", " ").splitlines():
        if "`" not in line and (match := INVOCATION.search(line.strip())):
            yield split_arguments(match[1]), True
    for code_span in re.findall(r"`([^`]+)`", re.sub(r"```.*?```", "", markdown, flags=re.DOTALL)):
        if match := INVOCATION.search(" ".join(code_span.split())):
            yield split_arguments(match[1]), False


def get_parse_error(arguments, is_complete):
    name, *options = arguments
    if name in BUILT_IN_NAMES:
        return None
    if name not in get_commands():
        return "unknown command"
    parser = load_command_class(get_commands()[name], name).create_parser("argos", name, allow_abbrev=False)
    try:
        parser.parse_args([option for option in options if option != "--help"])
    except CommandError as error:
        # A sentence can name a command or an option without its values.
        is_incomplete = re.search("(are|is) required|expected one argument", str(error))
        return str(error) if is_complete or not is_incomplete else None
    return None


def find_parse_errors(markdown):
    return [
        f"argos {shlex.join(arguments)}: {error}"
        for arguments, is_complete in find_command_lines(markdown)
        if (error := get_parse_error(arguments, is_complete))
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_command_line_parses(page):
    assert find_parse_errors(page.read_text()) == []


@pytest.mark.parametrize(
    "markdown",
    [
        "    argos docter",
        "    argos bans add",
        "    argos bans add ADDRESS --for soon",
        "    argos serve --worker 2",
        "    KEY=$(argos create_api_key shop --scope root)",
        "    docker compose exec -T argos argos bans export --format xml > bans.new",
        "```sh\n$ argos reconcile --until 2027-01-01\n```",
        "Run `argos dead_letters\nretry` again.",
    ],
)
def test_invalid_command_line_is_reported(markdown):
    assert len(find_parse_errors(markdown)) == 1
