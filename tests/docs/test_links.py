"""Checks every relative link in the repository's Markdown files, and the README's table of pages."""

import re
from collections import Counter
from functools import cache
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from tests.docs.pages import ROOT

PARSER = MarkdownIt().enable("table")


def find_markdown_files():
    """Return the files at the root and in each source directory. A symbolic link is checked at its target."""
    directories = [ROOT / "docs", ROOT / "deploy", *(path.parent for path in ROOT.glob("*/__init__.py"))]
    paths = [*ROOT.glob("*.md"), *(path for directory in directories for path in directory.rglob("*.md"))]
    return sorted({path.resolve() for path in paths})


def find_relative_links(markdown):
    tokens = (child for token in PARSER.parse(markdown) for child in token.children or ())
    targets = (token.attrs.get("href") or token.attrs.get("src") for token in tokens)
    return [target for target in targets if target and not urlsplit(target).scheme]


@cache
def get_anchors(path):
    """Return the anchors that GitHub generates for the headings of `path`."""
    tokens, slug_counts, anchors = PARSER.parse(path.read_text()), Counter(), set()
    for index, token in enumerate(tokens):
        if token.type == "heading_open":
            title = "".join(child.content for child in tokens[index + 1].children)
            slug = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
            anchors.add(f"{slug}-{slug_counts[slug]}" if slug_counts[slug] else slug)
            slug_counts[slug] += 1
    return anchors


def is_link_valid(page, link):
    relative_path, _, anchor = unquote(link).partition("#")
    path = page.parent / relative_path if relative_path else page
    return path.exists() and (not anchor or (path.suffix == ".md" and anchor in get_anchors(path)))


def find_broken_links(page):
    return [link for link in find_relative_links(page.read_text()) if not is_link_valid(page, link)]


@pytest.mark.parametrize("page", find_markdown_files(), ids=lambda page: str(page.relative_to(ROOT.resolve())))
def test_every_relative_link_resolves(page):
    assert find_broken_links(page) == []


def test_missing_file_and_missing_anchor_are_reported(tmp_path):
    (tmp_path / "other.md").write_text("# The `.env` file\n## Limits\n## Limits\n```sh\n# comment\n```\n")
    valid_links = ["other.md", "other.md#the-env-file", "other.md#limits-1", "#title", "https://example.com/a.md"]
    broken_links = ["missing.md", "other.md#limits-2", "other.md#comment", "#limits"]
    page = tmp_path / "page.md"
    links = "".join(f"[two\nlines]({link}) " for link in valid_links + broken_links)
    page.write_text(f"# Title\n{links} ![image](missing.png) `[code](ignored.md)`")
    assert find_broken_links(page) == [*broken_links, "missing.png"]


def test_readme_table_lists_every_page_once():
    table_rows = re.findall(r"^\|.*", (ROOT / "README.md").read_text().split("## The manual")[1], re.MULTILINE)
    expected_links = [str(path.relative_to(ROOT)) for path in (ROOT / "docs").rglob("*.md")]
    assert sorted(find_relative_links("\n".join(table_rows))) == sorted(expected_links)
