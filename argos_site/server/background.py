"""A process's background threads: consumers, the outbox relay, the scheduler and cache refresh."""

import gc
import signal
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from queue import SimpleQueue

from django.db import connections

from argos_site.bus.actors import QueueActor
from argos_site.bus.backends.registry import get_broker_names, get_bus
from argos_site.bus.outbox import relay
from argos_site.caches.table_cache import cache_refresh_loop, refresh_caches
from argos_site.db.backends.postgresql.watchdog import watchdog
from argos_site.db.batching import stop_batch_threads
from argos_site.runtime import counters, heartbeats
from argos_site.runtime.health import probe_loop
from argos_site.runtime.loops import Loop
from argos_site.runtime.scheduler import background_services, run_due_jobs, startup_tasks
from argos_site.server.affinity import pin_threads
from argos_site.server.secret_key import require_shared_secret_key

STATEMENT_TIMEOUT_SECONDS = 60


@contextmanager
def run_background_services(actors: Sequence[QueueActor], *, serves_http: bool) -> Iterator[None]:
    """On exit, wait for work in progress to finish."""
    with run_local_services(), run_bus_services(actors, serves_http=serves_http):
        yield


@contextmanager
def run_local_services() -> Iterator[None]:
    """Run what every process needs for itself: current caches, and its counters saved."""
    require_shared_secret_key()  # another web server does not call `startup.prepare_service`
    refresh_caches()
    for task in startup_tasks:
        task()
    connections.close_all()
    gc.freeze()  # objects created at start-up live until exit, so collections can skip them
    gc.set_threshold(100_000)  # above the live objects of a thousand requests, which a collection cannot free
    watchdog.statement_timeout = STATEMENT_TIMEOUT_SECONDS  # set only now, so that it does not apply to migrations
    with pin_threads(), counters.run_flush_loop(), cache_refresh_loop:
        with probe_loop:
            yield
        stop_batch_threads()


@contextmanager
def run_bus_services(actors: Sequence[QueueActor], *, serves_http: bool) -> Iterator[None]:
    """Run what one process can do for the others: consumers, the relay, periodic jobs and the apps' services."""
    relay.is_secondary = serves_http and not actors
    with ExitStack() as stack:
        stack.enter_context(run_consumers(actors, brokers=get_broker_names(), serves_http=serves_http))
        for loop in (relay, Loop("Scheduler", run_due_jobs, interval=1)):
            stack.enter_context(loop)
        for start_service in background_services:
            stack.enter_context(start_service())
        yield


@contextmanager
def run_consumers(actors: Sequence[QueueActor], *, brokers: Sequence[str], serves_http: bool = False) -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(heartbeats.run_heartbeat([actor.queue.name for actor in actors], serves_http=serves_http))
        for broker in brokers:
            bus, broker_actors = get_bus(broker), [actor for actor in actors if actor.queue.broker == broker]
            stack.callback(bus.close)
            stack.enter_context(bus.run_consumers(broker_actors, on_broadcast=cache_refresh_loop.wake))
        yield


def run_until_signal(*services: AbstractContextManager[object]) -> None:
    stop_requests: SimpleQueue[int] = SimpleQueue()  # `Event.set` is unsafe in a signal handler
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda received_signal, frame: stop_requests.put(received_signal))
    with ExitStack() as stack:
        for service in services:
            stack.enter_context(service)
        stop_requests.get()
