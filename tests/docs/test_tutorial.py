"""Runs the commands of docs/tutorial.md in one bash session, and compares their output with the responses shown."""

import json
import os
import re
import signal
import subprocess
import time
from contextlib import suppress
from itertools import pairwise

import pytest

from argos_site.server.subprocess_runner import find_free_port
from tests.docs.pages import find_code_blocks, get_shell_environment, read_page
from tests.support.servers import find_program

END_MARKER = "end-of-output"
ELLIPSIS = "..."


def parse_shown_response(text):
    return json.loads(text.replace(ELLIPSIS, f'"{ELLIPSIS}": null'))


def abridge_response(actual, shown):
    """Remove from `actual` the fields that `shown` replaces with an ellipsis."""
    match actual, shown:
        case dict(), dict():
            fields = {name: abridge_response(value, shown.get(name)) for name, value in actual.items()}
            if ELLIPSIS in shown:
                return {name: value for name, value in fields.items() if name in shown} | {ELLIPSIS: None}
            return fields
        case list(), list() if len(actual) == len(shown):
            return list(map(abridge_response, actual, shown, strict=True))
    return actual


def get_steps():
    """Return each block of commands with its shown response, or None. The package is installed, so skip section 1."""
    page = read_page("tutorial.md").split("\n## 2. ")[1]
    for port in ("8080", "8081"):
        page = re.sub(rf"\b{port}\b", str(find_free_port()), page)
    return [
        (text, parse_shown_response(next_text) if next_language == "js" else None)
        for (language, text), (next_language, next_text) in pairwise([*find_code_blocks(page), ("", "")])
        if language == "sh"
    ]


@pytest.fixture
def run_commands(tmp_path):
    find_program("curl")
    environment = get_shell_environment() | {"TMPDIR": str(tmp_path), "CURL_HOME": str(tmp_path)}
    (tmp_path / ".curlrc").write_text("no-progress-meter\n")  # as on a terminal
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["bash", "-eu"], cwd=tmp_path, env=environment, start_new_session=True, **pipes) as bash:

        def run_commands(commands):
            print(f"{commands}\nprintf '\\n{END_MARKER}\\n'", file=bash.stdin, flush=True)
            output = ""
            for line in bash.stdout:
                if line.strip() == END_MARKER:
                    return output.strip()
                output += line
            pytest.fail(f"bash exited with status {bash.wait()} in:\n{commands}")

        yield run_commands
        with suppress(ProcessLookupError):
            os.killpg(bash.pid, signal.SIGKILL)


@pytest.mark.system
def test_tutorial_commands_print_the_responses_shown(run_commands):
    steps = get_steps()
    for commands, shown in steps:
        # Events and counters take effect asynchronously, so a block that only reads is repeated until it matches.
        is_read_only = not re.search("--json|-X ", commands)
        deadline = time.monotonic() + (30 if shown and is_read_only else 0)
        while True:
            output = run_commands(commands)
            actual = abridge_response(json.loads(output), shown) if output else None
            if actual == shown or time.monotonic() > deadline:
                break
            time.sleep(0.1)
        assert actual == shown, f"{commands}printed {output}"
    assert "made" in [shown.get("refund") for _, shown in steps if shown]
    run_commands("wait")  # returns only if the last block stopped both servers


@pytest.mark.parametrize(
    ("shown_text", "is_match"),
    [
        ('{"id": 1, "items": [{"sku": "A", "quantity": 2}]}', True),
        ('{"items": [{"quantity": 2, ...}], ...}', True),
        ('{"items": [{"quantity": 3, ...}], ...}', False),
        ('{"items": [{"quantity": 2}], ...}', False),
        ('{"items": [], ...}', False),
        ('{"total": null, ...}', False),
    ],
)
def test_only_an_ellipsis_hides_fields(shown_text, is_match):
    shown = parse_shown_response(shown_text)
    assert (abridge_response({"id": 1, "items": [{"sku": "A", "quantity": 2}]}, shown) == shown) is is_match
