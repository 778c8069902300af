"""A pytest plugin with the `event_bus` fixture. Load it with `-p argos_site.bus.testing`."""

import secrets
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import pytest
from django.conf import settings as django_settings

if TYPE_CHECKING:
    from argos_site.bus.testing.recording import RecordingBus
    from argos_site.bus.testing.signing_peer import SigningPeer


@pytest.fixture(autouse=True, scope="session")
def _set_temporary_secret_key() -> None:
    """Without this, signing a session would generate a key file in ARGOS_DATA_DIR."""
    django_settings.SECRET_KEY = secrets.token_urlsafe()  # override_settings would read the real key on exit


@pytest.fixture
def event_bus(transactional_db: None, monkeypatch: pytest.MonkeyPatch) -> Iterator[RecordingBus]:
    """The in-memory bus with every installed actor. An event is handled as soon as its transaction commits."""
    # pytest loads plugins before Django is set up, when no model can be imported.
    from argos_site.bus.backends.registry import override_bus
    from argos_site.bus.outbox import relay
    from argos_site.bus.testing.recording import RecordingBus
    from argos_site.caches.table_cache import reset_caches
    from argos_site.db.batching import stop_batch_threads

    bus = RecordingBus()
    monkeypatch.setattr(relay, "wake", bus.drain)
    reset_caches()
    with override_bus(bus):
        yield bus
        stop_batch_threads()  # closes their connections to the test database
    if bus.failures and not bus.expects_failures:
        pytest.fail("\n".join(f"{message!r} failed: {message.reason}" for message in bus.failures))


@pytest.fixture
def signing_peer(
    event_bus: RecordingBus, settings: Any, monkeypatch: pytest.MonkeyPatch
) -> Callable[[str], SigningPeer]:
    """`signing_peer("barong")` configures that application's key and consumers, and returns its `SigningPeer`."""
    from argos_site.bus import actors, topology
    from argos_site.bus.signed.consumers import install_consumers
    from argos_site.bus.testing.signing_peer import SigningPeer

    for module, table in [(topology, "exchanges"), (topology, "queues"), (actors, "registry")]:
        monkeypatch.setattr(module, table, dict(getattr(module, table)))

    def start(application: str) -> SigningPeer:
        peer = SigningPeer(application, event_bus)
        settings.EVENT_API = settings.EVENT_API | peer.listener_settings
        install_consumers(application)
        event_bus.attach(actors.get_enabled_actors())
        return peer

    return start
