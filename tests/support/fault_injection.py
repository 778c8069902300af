"""Emits events that make `faulty_app` fail, and reads which of them it handled."""


def emit_fault_events(argos, *kinds):
    argos.environment["ARGOS_EXTRA_APPS"] = "tests.support.faulty_app"
    imports = "from argos_site.bus.outbox import emit; from tests.support.faulty_app.actors import FaultRequested"
    argos.get_output("shell", "-c", f"{imports}\nfor kind in {kinds}: emit(FaultRequested(kind))")


def get_handled_faults(argos):
    return argos.evaluate(
        "sorted(row.name.removeprefix('fault ') for row in Revision.objects.filter(name__startswith='fault '))"
    )
