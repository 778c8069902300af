from types import SimpleNamespace

import pytest

from argos_site.bus import outbox


def measure_linger(monkeypatch, *, message_count, emits_for_seconds):
    """Return how long the relay lingers after a batch, on a simulated clock."""
    relay, clock = outbox._Relay(), SimpleNamespace(now=0)

    def sleep(seconds):
        if clock.now < emits_for_seconds:
            relay.wake()
        clock.now += seconds

    monkeypatch.setattr(outbox, "time", SimpleNamespace(monotonic=lambda: clock.now, sleep=sleep))
    monkeypatch.setattr(outbox, "relay_batch", lambda: message_count)
    relay._relay_and_linger()
    return clock.now


@pytest.mark.parametrize(
    ("message_count", "emits_for_seconds", "expected_seconds"),
    [(1, 9, 0), (40, 9, 0.07), (600, 9, 0.25), (600, 0.08, 0.15), (600, 0, 0.25), (outbox.BATCH_SIZE, 9, 0)],
    ids=["single event", "moderate rate", "high rate", "end of a burst", "another process's events", "backlog"],
)
def test_relay_lingers_according_to_the_event_rate(monkeypatch, message_count, emits_for_seconds, expected_seconds):
    seconds = measure_linger(monkeypatch, message_count=message_count, emits_for_seconds=emits_for_seconds)
    assert seconds == pytest.approx(expected_seconds)
