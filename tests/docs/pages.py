"""Reads the manual's code blocks, and provides the environment in which their commands run."""

import os
import re
import sys
from pathlib import Path
from textwrap import dedent

from argos_site.server.subprocess_runner import get_sanitized_environment

ROOT = Path(__file__).parents[2]


def read_page(name):
    return (ROOT / "docs" / name).read_text()


def find_code_blocks(markdown):
    """Return the language and the text of each fenced block."""
    return [(language, dedent(text)) for language, text in re.findall(r"```(\w+)\n(.*?) *```", markdown, re.DOTALL)]


def get_shell_environment():
    """Return the environment of a reader who has activated the virtual environment, and set no Argos setting."""
    return get_sanitized_environment() | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
