"""Messages stored in the database, by queue name."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import batched

import msgspec
from django.db.models import QuerySet
from django.utils import timezone

from argos_site.bus.base import MessageSelector
from argos_site.bus.messages import Message
from argos_site.bus.models import StoredMessage
from argos_site.db.bulk import insert_rows

UNROUTABLE = "unroutable"
# The Event API's outbox. It is separate because that broker can be down while the main broker is up.
TO_SIGN = "to sign"
PAGE_SIZE = 500


def store_messages(queue_name: str, messages: Sequence[Message], *, delay: int = 0) -> None:
    due_at = timezone.now() + timedelta(seconds=delay)
    rows = [(msgspec.msgpack.encode(message),) for message in messages]
    insert_rows(StoredMessage, ["message"], rows, shared={"queue_name": queue_name, "due_at": due_at})


def decode_stored_message(row_id: int, encoded: bytes | memoryview) -> Message:
    message = msgspec.msgpack.decode(encoded, type=Message)
    message.tag = row_id
    return message


def get_stored_messages(queue_name: str) -> QuerySet[StoredMessage]:
    return StoredMessage.objects.filter(queue_name=queue_name)


def scan_stored_messages(
    queue_name: str, selector: MessageSelector, *, limit: int | None = None, due_by: datetime | None = None
) -> None:
    """Like `EventBus.scan_dead_letters`. Rows stored during the scan are skipped, so a failing replay terminates."""
    rows = get_stored_messages(queue_name).filter(due_at__lte=due_by or timezone.now())
    ids = list(rows.order_by("due_at", "pk").values_list("pk", flat=True)[:limit])
    for page_ids in batched(ids, PAGE_SIZE, strict=False):
        page = StoredMessage.objects.filter(pk__in=page_ids).order_by("due_at", "pk")
        messages = [decode_stored_message(row.pk, row.message) for row in page]
        StoredMessage.objects.filter(pk__in=[message.tag for message in selector(messages)]).delete()
