"""Reads the manual's Markdown tables."""

import re


def get_table_rows(markdown, first_column_title):
    """Return the cells of each body row of the table whose header starts with `first_column_title`."""
    lines = markdown[markdown.index(f"\n| {first_column_title} |") + 1 :].partition("\n\n")[0].splitlines()[2:]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def find_code_spans(text):
    return re.findall(r"`([^`]+)`", text)


def get_first_column_names(markdown, first_column_title):
    """Return the code spans in the table's first column, sorted."""
    return sorted(name for row in get_table_rows(markdown, first_column_title) for name in find_code_spans(row[0]))
