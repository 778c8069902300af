"""Reads the requests of one access log, plain or compressed, and counts its unreadable lines."""

import io
from collections.abc import Callable, Iterator
from compression import lzma, zlib, zstd
from functools import partial
from typing import IO

from argos_site.core.addresses import Address
from argos_site.core.errors import InvalidInputError
from argos_site.management.base import escape_control_characters
from sentinel.replay.clients import ClientResolver
from sentinel.replay.decompression import DECODED_MAGIC_NUMBERS, open_text
from sentinel.replay.fields import LogEntry, extract_path

MAX_LINE_LENGTH = 256 * 1024
MAX_QUOTED_LENGTH = 500
MAX_LEADING_UNREADABLE_LINES = 10_000

type Request = tuple[float, Address, str, str, str]  # time, client, method, path, status


class AccessLog:
    def __init__(self, name: str, parse_line: Callable[[str], LogEntry | None], resolver: ClientResolver) -> None:
        self.name = name
        self._parse_line = parse_line
        self._resolver = resolver
        self.request_count = 0
        self.unreadable_count = 0
        self.first_unreadable_line_number = 0
        self.first_unreadable_line = ""  # truncated, with control characters escaped

    @property
    def line_count(self) -> int:
        return self.request_count + self.unreadable_count

    def read_requests(self, file: IO[bytes]) -> Iterator[Request]:
        """Yield the requests in file order. Raise InvalidInputError if `file` is corrupt or has no readable line."""
        try:
            with io.BufferedReader(file) as buffered, open_text(buffered) as text:  # type: ignore[type-var]
                yield from self._parse_lines(text)
        except EOFError:
            raise InvalidInputError(f"Cannot read {self.name}: the compressed data is truncated.") from None
        except (OSError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
            raise InvalidInputError(f"Cannot read {self.name}: {error}") from None
        if not self.request_count:
            self.require_mostly_readable()

    def require_mostly_readable(self) -> None:
        if self.unreadable_count > self.request_count:
            raise InvalidInputError(
                f"{self.name} has {self.unreadable_count} unreadable lines among the {self.line_count} that were read. "
                f"The first is line {self.first_unreadable_line_number}:\n  {self.first_unreadable_line}\n"
                "Expected UTF-8 text with a client address on each line, in the common, combined, nginx JSON, Caddy "
                "JSON or AWS ALB format. For another format, pass the matching nginx log_format with --log-format."
            )

    def _parse_lines(self, text: IO[str]) -> Iterator[Request]:
        parse_line, resolve_client = self._parse_line, self._resolver.resolve_client
        read_line = partial(text.readline, MAX_LINE_LENGTH)
        for line_number, line in enumerate(iter(read_line, ""), start=1):
            if len(line) == MAX_LINE_LENGTH and not line.endswith("\n"):
                while (remainder := read_line()) and not remainder.endswith("\n"):
                    pass
            elif entry := parse_line(line):
                at, peer, forwarded_for, method, target, status = entry
                if address := resolve_client(peer, forwarded_for):
                    self.request_count += 1
                    yield at, address, method, extract_path(target), status
                    continue
            if not line.isspace():
                self._count_unreadable_line(line_number, line)

    def _count_unreadable_line(self, line_number: int, line: str) -> None:
        if line.startswith(DECODED_MAGIC_NUMBERS):
            raise InvalidInputError(
                f"{self.name} has compressed data at line {line_number}. "
                "Pass each file as an argument instead of concatenating them."
            )
        self.unreadable_count += 1
        if self.unreadable_count == 1:
            self.first_unreadable_line_number = line_number
            self.first_unreadable_line = escape_control_characters(line.removesuffix("\n")[:MAX_QUOTED_LENGTH])
        if self.unreadable_count == MAX_LEADING_UNREADABLE_LINES and not self.request_count:
            self.require_mostly_readable()
