"""A message: an encoded event with its route and delivery state."""

import hashlib
from collections.abc import Mapping
from typing import Any

import msgspec

MAX_REASON_LENGTH = 1000
NO_ROUTE_REASON = "No queue is bound to its route"


class Message(msgspec.Struct, gc=False):
    exchange: str
    routing_key: str
    body: bytes
    id: str | None = None
    headers: Mapping[str, Any] = {}
    content_type: str | None = "application/json"
    redelivered: bool = False
    tag: int = 0  # the backend's delivery tag
    attempts: int = 0
    reason: str = ""
    failed_at: float = 0

    def __repr__(self) -> str:
        return f"<Message {self.routing_key!r} {self.id}>"  # no body: it can contain a secret

    def get_text_header(self, name: str) -> str:
        """Return the header `name`, truncated and without NUL, or "" if it is missing or not a string."""
        value = self.headers.get(name)
        return value[:MAX_REASON_LENGTH].replace("\0", "") if isinstance(value, str) else ""

    def get_integer_header(self, name: str) -> int | None:
        value = self.headers.get(name)
        return int(value) if isinstance(value, int) and 0 <= value < 2**63 else None


class Received[E](msgspec.Struct, gc=False):
    """The item that an actor receives: a valid, deduplicated event with its message."""

    event: E
    message: Message
    key: bytes  # the same for every copy of this message on this queue

    def __repr__(self) -> str:
        return f"<Received {self.message!r}>"


def build_deduplication_key(queue_name: str, identity: bytes) -> bytes:
    """Prefix the hash with the start of `identity`, so that keys from the same second share index pages."""
    return identity[:8] + hashlib.blake2s(b"%b\0%b" % (queue_name.encode(), identity), digest_size=16).digest()
