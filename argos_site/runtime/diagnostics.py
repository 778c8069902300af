"""The checks behind `argos doctor`. An app declares its own in a module called `doctor`."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from django.db import Error
from django.utils.module_loading import autodiscover_modules

from argos_site.core.errors import UnavailableError


class Finding(NamedTuple):
    problem: str
    fix: str
    is_fault: bool = True  # False is a warning, which does not fail the command


def make_warning(problem: str, fix: str) -> Finding:
    return Finding(problem, fix, is_fault=False)


type Diagnostic = Callable[[], Iterator[Finding]]
_diagnostics: dict[str, Diagnostic] = {}


def examination(title: str) -> Callable[[Diagnostic], Diagnostic]:
    """Register a generator of findings, which `argos doctor` prints under `title`."""

    def register(diagnostic: Diagnostic) -> Diagnostic:
        _diagnostics[title] = diagnostic
        return diagnostic

    return register


def run_diagnostics() -> Iterator[tuple[str, list[Finding]]]:
    autodiscover_modules("doctor")
    for title, diagnostic in _diagnostics.items():
        try:
            yield title, list(diagnostic())
        except Error, UnavailableError:
            yield (
                title,
                [make_warning("The check could not run.", "Restore the database and broker connections first.")],
            )
