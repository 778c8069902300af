"""An app whose consumer crashes, sleeps or raises, as each event specifies. Install it with ARGOS_EXTRA_APPS."""

import os
import signal
import time
from pathlib import Path

from django.conf import settings

from argos_site.bus import topology
from argos_site.bus.actors import actor
from argos_site.bus.delivery import Reject
from argos_site.bus.events import Event
from argos_site.models import Revision


class FaultRequested(Event):
    exchange = topology.INTERNAL.name
    routing_key = "faults"

    kind: str


@actor(topology.add_queue("faults", FaultRequested, topology.INTERNAL, "faults", purpose="tests"))
def inject_faults(batch):
    for received in batch:
        match received.event.kind:
            case "crash":
                os.kill(os.getpid(), signal.SIGKILL)
            case "sleep":
                time.sleep(10)
            case "fail" if not Path(settings.ARGOS_DATA_DIR, "fixed").exists():
                raise RuntimeError("not fixed")
            case "reject" if not Path(settings.ARGOS_DATA_DIR, "fixed").exists():
                raise Reject("not fixed")
        Revision.objects.create(name=f"fault {received.event.kind}")
