"""Batch processing for both backends: decode, deduplicate, call the handler, then retry or dead-letter failures."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from django.conf import settings
from django.db import Error as DatabaseError
from django.db import transaction
from msgspec.structs import replace

from argos_site.bus import inbox, pending, poison_messages, time_offsets
from argos_site.bus.base import EventBus
from argos_site.bus.events import Header, TimedEvent
from argos_site.bus.messages import MAX_REASON_LENGTH, Message, Received, build_deduplication_key
from argos_site.bus.topology import Queue
from argos_site.core.logs import bind_request_id, trace_logger
from argos_site.runtime import counters

logger = logging.getLogger(__name__)

MAX_MESSAGE_BYTES = 1024 * 1024
type Handler = Callable[[list[Received[Any]]], None]


class Reject(Exception):
    """Raised by an actor for a non-retryable error. The message is dead-lettered immediately."""


@dataclass
class BatchProcessor:
    """Processes one batch. When `run` returns, each message is handled, scheduled for retry or dead-lettered."""

    bus: EventBus
    queue: Queue[Any]
    handler: Handler
    one_per_call: bool  # for side effects that a rollback cannot undo
    atomic: bool  # run the handler in the transaction that records the message as handled
    _failed_messages: dict[tuple[str, int], list[Message]] = field(default_factory=lambda: defaultdict(list))
    _failed_originals: list[Message] = field(default_factory=list)

    def run(self, messages: Sequence[Message]) -> None:
        if not any(message.redelivered for message in messages):
            self._process_messages(messages)
            return
        crash_counts = poison_messages.get_crash_counts(self.queue.name, messages)
        if not any(crash_counts):
            with poison_messages.track_delivery_attempt(self.queue.name, messages):
                self._process_messages(messages)
            return
        for message, count in zip(messages, crash_counts, strict=True):
            with poison_messages.track_delivery_attempt(self.queue.name, [message]):
                if count < poison_messages.MAX_CRASH_COUNT:
                    self._process_messages([message])
                elif pending.drop_superseded_copies(self.queue.name, [message]):
                    self._dead_letter_message(message, f"The process died or hung {count} times while handling it")
                    self._flush_failed_messages()

    def _process_messages(self, messages: Sequence[Message]) -> None:
        batch = []
        for message in pending.drop_superseded_copies(self.queue.name, messages):
            try:
                batch.append(self._decode_message(message))
            except Exception as error:  # a validator can raise anything
                if _is_database_outage(error):
                    raise
                cause = str(error) if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
                self._dead_letter_message(message, f"Not a valid {self.queue.event.__name__}: {cause}")
        if batch := inbox.drop_legacy_duplicates(self.queue.name, batch):
            self._measure_lag(batch[0])
            for part in ([received] for received in batch) if self.one_per_call else [batch]:
                self._handle_batch(part)
        self._flush_failed_messages()

    def _measure_lag(self, oldest: Received[Any]) -> None:
        emitted_at = oldest.message.get_integer_header(Header.EMITTED_AT)
        if emitted_at is None and isinstance(oldest.event, TimedEvent):
            emitted_at = int(oldest.event.occurred_at.timestamp() * 1000)
            time_offsets.record_time_offset(self.queue.name, oldest.event)
        if emitted_at is not None:
            counters.increment_counter(counters.LAG_MS, self.queue.name, max(0, int(time.time() * 1000) - emitted_at))
            counters.increment_counter(counters.LAG_SAMPLES, self.queue.name)

    def _decode_message(self, message: Message) -> Received[Any]:
        if len(message.body) > MAX_MESSAGE_BYTES:
            raise ValueError(f"body of {len(message.body)} bytes exceeds the limit of {MAX_MESSAGE_BYTES} bytes")
        event = self.queue.decode(message)
        return Received(event, message, build_deduplication_key(self.queue.name, event.get_identity(message)))

    def _handle_batch(self, batch: list[Received[Any]]) -> None:
        """Handle `batch` in one transaction. On failure, bisect it to isolate the failing message."""
        try:
            with _bind_message_request_id(batch[0].message) if len(batch) == 1 else nullcontext():
                handled = self._run_handler(batch)
            counters.increment_counter(counters.HANDLED, self.queue.name, len(handled))
            for received in handled if trace_logger.isEnabledFor(logging.INFO) else []:
                with _bind_message_request_id(received.message):
                    trace_logger.info("%s handled %r", self.queue.name, received.message)
            return
        except Exception as error:
            if _is_database_outage(error):
                raise
            if len(batch) == 1:
                with _bind_message_request_id(batch[0].message):
                    self._handle_failure(batch[0].message, error)
                return
        self._handle_batch(batch[: len(batch) // 2])
        self._handle_batch(batch[len(batch) // 2 :])

    def _run_handler(self, batch: list[Received[Any]]) -> list[Received[Any]]:
        if self.atomic:
            with transaction.atomic():
                if unhandled := inbox.claim_messages(batch):
                    self.handler(unhandled)
        elif unhandled := [received for received in batch if not inbox.is_handled(received)]:
            self.handler(unhandled)
            inbox.claim_messages(unhandled)
        return unhandled

    def _handle_failure(self, message: Message, error: Exception) -> None:
        reason = f"{type(error).__name__}: {error}"
        delays = settings.ARGOS_RETRY_SECONDS
        if isinstance(error, Reject):
            self._dead_letter_message(message, str(error))
        elif message.attempts >= len(delays):
            self._dead_letter_message(message, f"Failed {message.attempts + 1} times, last with {reason}")
        else:
            delay = delays[message.attempts]
            logger.warning("%r failed on %s; retrying in %d s", message, self.queue.name, delay, exc_info=error)
            self._buffer_failed_message(message, reason, self.queue.name, delay)

    def _dead_letter_message(self, message: Message, reason: str) -> None:
        self._buffer_failed_message(message, reason, self.queue.dead_letter_queue_name, 0)
        logger.error(
            "%r is dead-lettered to %s: %s", message, self.queue.dead_letter_queue_name, reason[:MAX_REASON_LENGTH]
        )

    def _buffer_failed_message(self, message: Message, reason: str, queue_name: str, delay: int) -> None:
        """Buffer a copy of `message`, so that the attempt is not counted if an outage repeats the batch."""
        reason = reason[:MAX_REASON_LENGTH].encode(errors="replace").decode()
        copy = replace(message, attempts=message.attempts + 1, reason=reason, failed_at=time.time())
        self._failed_messages[queue_name, delay].append(copy)
        self._failed_originals.append(message)

    def _flush_failed_messages(self) -> None:
        while self._failed_messages:
            (queue_name, delay), messages = self._failed_messages.popitem()
            self.bus.send(queue_name, messages, delay=delay)
            if self.bus.can_lose_messages and queue_name == self.queue.name:
                pending.track_sent_messages(queue_name, messages, delay=delay)
            counters.increment_counter(
                counters.RETRIED if delay else counters.DEAD_LETTERED, self.queue.name, len(messages)
            )
        if self.bus.can_lose_messages and self._failed_originals:
            pending.record_failed_attempts(self.queue.name, self._failed_originals)
        self._failed_originals.clear()


def _is_database_outage(error: Exception) -> bool:
    return isinstance(error, DatabaseError) and not inbox.is_database_writable()


def _bind_message_request_id(message: Message) -> AbstractContextManager[object]:
    return bind_request_id(message.get_text_header(Header.REQUEST_ID))
