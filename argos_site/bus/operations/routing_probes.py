"""The expected queues for a fixed set of routing keys. It is independent of the topology, to detect wrong bindings."""

from collections.abc import Sequence

from argos_site.bus import topology

type Route = tuple[str, str]

_SALES, _PRODUCTS, _ALERTS = "argos.sales.queue", "argos.products.mgmt.queue", "argos.alert.queue"
_ORDERS, _AUDIT, _EU = "order_queue", "argos.orders.audit.queue", "argos.orders.eu.queue"

PROBES: dict[Route, set[str]] = {
    ("shop.exchange", "shop.event.sold"): {_SALES},
    ("shop.exchange", "shop.event.product.created"): {_PRODUCTS},
    ("shop.exchange", "shop.event.product.updated"): {_PRODUCTS},
    ("shop.exchange", "shop.event.product.deleted"): {_PRODUCTS},
    ("shop.exchange", "shop.event.product.#"): {_PRODUCTS},
    ("shop.exchange", "shop.event.sold.twice"): set(),
    ("alert.exchange", "argos.alert.critical"): {_ALERTS},
    ("alert.exchange", "argos.alert.security"): {_ALERTS},
    ("alert.exchange", "argos.alerts"): set(),
    ("order.exchange", "order.eu.placed"): {_ORDERS, _AUDIT, _EU},
    ("order.exchange", "order.eu.shipped"): {_AUDIT, _EU},
    ("order.exchange", "order.eu.cancelled"): {_AUDIT, _EU},
    ("order.exchange", "order.world.placed"): {_ORDERS, _AUDIT},
    ("order.exchange", "order.world.shipped"): {_AUDIT},
    ("order.exchange", "order.world.cancelled"): {_AUDIT},
    ("order.exchange", "order.placed"): set(),
    ("argos.exchange", "orders.buyer.acted"): {"argos.sentinel.conduct.queue"},
    ("", "order_queue"): {_ORDERS},
}
PROBED_QUEUES = sorted(set().union(*PROBES.values()))


def probe_memory_routes(queue_names: Sequence[str], routes: Sequence[Route]) -> dict[Route, set[str]]:
    return {route: set(topology.get_destination_queues(*route)) & set(queue_names) for route in routes}


def get_routing_errors(observed: dict[Route, set[str]]) -> list[str]:
    return [
        f"{route[1]} reached {sorted(observed[route]) or 'no queue'}, and should reach {sorted(expected) or 'none'}."
        for route, expected in PROBES.items()
        if observed[route] != expected
    ]
