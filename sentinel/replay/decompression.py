"""Opens a log that may be compressed."""

import io
from collections.abc import Buffer, Callable
from compression import bz2, gzip, lzma, zstd
from functools import partial
from typing import IO, Any, override

_BZIP2_MAGIC_NUMBER = b"BZh"
_XZ_MAGIC_NUMBER = b"\xfd7zXZ\x00"


class _StreamReader(io.RawIOBase):
    """Reads concatenated streams. `bz2.open` and `lzma.open` would silently ignore any other data after a stream."""

    def __init__(self, magic_number: bytes, create_decompressor: Callable[[], Any], file: IO[bytes]) -> None:
        self._magic_number, self._create_decompressor, self._file = magic_number, create_decompressor, file
        self._decompressor = create_decompressor()

    @override
    def readable(self) -> bool:
        return True

    @override
    def readinto(self, buffer: Buffer) -> int:
        view, output = memoryview(buffer), b""
        while not output:
            data = b""
            if self._decompressor.eof:
                if not (data := self._read_next_stream_start()):
                    return 0
                self._decompressor = self._create_decompressor()
            elif self._decompressor.needs_input and not (data := self._file.read(io.DEFAULT_BUFFER_SIZE)):
                raise EOFError
            output = self._decompressor.decompress(data, len(view))
        view[: len(output)] = output
        return len(output)

    def _read_next_stream_start(self) -> bytes:
        data: bytes = self._decompressor.unused_data
        # NUL bytes are padding.
        while len(data := data.lstrip(b"\0")) < len(self._magic_number) and (more := self._file.read(1024)):
            data += more
        if data and not data.startswith(self._magic_number):
            raise OSError("other data follows the compressed data. Pass each file as an argument.")
        return data


def _open_streams(magic_number: bytes, create_decompressor: Callable[[], Any], file: IO[bytes]) -> IO[bytes]:
    return io.BufferedReader(_StreamReader(magic_number, create_decompressor, file))


_OPENERS_BY_MAGIC_NUMBER: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    _BZIP2_MAGIC_NUMBER: partial(_open_streams, _BZIP2_MAGIC_NUMBER, bz2.BZ2Decompressor),
    _XZ_MAGIC_NUMBER: partial(_open_streams, _XZ_MAGIC_NUMBER, lzma.LZMADecompressor),
    b"\x28\xb5\x2f\xfd": zstd.open,
    b"\x50\x2a\x4d\x18": zstd.open,  # a skippable frame, with which pzstd starts its output
}
DECODED_MAGIC_NUMBERS = tuple(magic.decode(errors="replace") for magic in _OPENERS_BY_MAGIC_NUMBER)


def open_text(file: io.BufferedReader[Any]) -> IO[str]:
    first_bytes = file.peek()
    openers = [opener for magic, opener in _OPENERS_BY_MAGIC_NUMBER.items() if first_bytes.startswith(magic)]
    return io.TextIOWrapper(openers[0](file) if openers else file, encoding="utf-8-sig", errors="replace")
