"""Private queues and test messages for the tests that run a bus."""

import secrets
import threading
import time

import pika

from argos_site.bus import topology
from argos_site.bus.actors import QueueActor
from argos_site.bus.events import Event
from argos_site.bus.operations import dead_letters
from argos_site.bus.outbox import build_message, emit_messages, relay
from argos_site.models import JobRun


class Note(Event):
    exchange = "argos.exchange"

    text: str


class BusHarness:
    """Two private queues bound to one routing key. `side_effect` is called for each note on the first queue."""

    def __init__(self, bus, stack):
        self.bus, self._stack = bus, stack
        self.routing_key = f"test.{secrets.token_hex(4)}"
        self.queue, self.second_queue = (
            topology.add_queue(f"{self.routing_key}.{n}", Note, topology.INTERNAL, self.routing_key, purpose="")
            for n in "ab"
        )
        self.side_effect = lambda text: None
        self.calls, self.second_queue_texts = [], []
        self.broadcast_received = threading.Event()

    def start(self, **options):
        second_queue = QueueActor(
            self.second_queue, lambda batch: self.second_queue_texts.extend(r.event.text for r in batch)
        )
        actors = [QueueActor(self.queue, self._handle, **options), second_queue]
        self._stack.enter_context(self.bus.run_consumers(actors, on_broadcast=self.broadcast_received.set))
        self._stack.enter_context(relay)

    def _handle(self, batch):
        for received in batch:
            self.calls.append((received.event.text, time.monotonic(), received.message))
            self.side_effect(received.event.text)
            JobRun.objects.create(name=received.event.text, started_at="2027-01-01T00:00Z")

    def emit(self, *texts):
        emit_messages([build_message(Note(text), routing_key=self.routing_key) for text in texts])

    def get_committed_texts(self):
        return set(JobRun.objects.values_list("name", flat=True))

    def get_call_times(self, text):
        return [called_at for called_text, called_at, _ in self.calls if called_text == text]

    def get_stats(self, queue):
        return self.bus.get_queue_stats([queue])[queue.name]

    def list_dead_letters(self):
        return dead_letters.list_dead_letters(self.queue.name)


def make_failing_side_effect(*texts, error=RuntimeError):
    def side_effect(text):
        if text in texts:
            raise error("handler error " * 20_000)

    return side_effect


class DeeplyNestedProperties(pika.BasicProperties):
    """Properties whose headers nest 40 tables, which pika's own encoder refuses."""

    def encode(self):
        table = bytes(4)
        for _ in range(40):
            entry = b"\x01kF" + table
            table = len(entry).to_bytes(4) + entry
        return [self.FLAG_HEADERS.to_bytes(2), table]
