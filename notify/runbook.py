"""The runbook, which the admin serves so that a page can link to it. `runbook.md` is a symlink into `docs/`."""

import re
from functools import cache
from pathlib import Path

from django.urls import reverse
from django.utils.text import slugify
lazy import markdown

FALLBACK_SECTION = "Other alerts"


@cache
def read_runbook() -> str:
    return Path(__file__).with_name("runbook.md").read_text()


def get_section_titles() -> list[str]:
    return re.findall(r"^## (.+)$", read_runbook(), re.MULTILINE)


def get_runbook_path(alert_type: str) -> str:
    title = alert_type if alert_type in get_section_titles() else FALLBACK_SECTION
    return f"{reverse('admin:notify_runbook')}#{slugify(title)}"


def render_runbook() -> str:
    """Replace links to other documents with their paths, because only the runbook is installed."""
    text = re.sub(r"\[([^]]+)]\(([\w/-]+\.md)[^)]*\)", r"\1 (see `docs/\2`)", read_runbook())
    return markdown.markdown(text, extensions=["tables", "toc"])
