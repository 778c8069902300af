"""Heartbeats of the Argos processes that use this database."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from django.db import Error
from django.db.models import QuerySet
from django.utils import timezone

from argos_site.models import Process
from argos_site.runtime.loops import Loop

HEARTBEAT_SECONDS = 3


def get_live_processes() -> QuerySet[Process]:
    return Process.objects.filter(seen_at__gt=timezone.now() - timedelta(seconds=HEARTBEAT_SECONDS * 3))


@contextmanager
def run_heartbeat(queues: list[str], *, serves_http: bool) -> Iterator[None]:
    process = Process(name=f"{socket.gethostname()}:{os.getpid()}", serves_http=serves_http, queues=queues)

    def save_heartbeat() -> None:
        process.seen_at = timezone.now()
        process.save()

    with Loop("Heartbeat", save_heartbeat, interval=HEARTBEAT_SECONDS):
        yield
    with suppress(Error):
        process.delete()


def delete_stale_processes() -> None:
    Process.objects.filter(seen_at__lt=timezone.now() - timedelta(hours=1)).delete()
