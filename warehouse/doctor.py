from collections import Counter
from collections.abc import Iterator

from argos_site.runtime.diagnostics import Finding, examination
from warehouse.fulfilment import get_items, get_pick_list
from warehouse.models import Shipment


@examination("Warehouse")
def check_pick_list() -> Iterator[Finding]:
    listed_quantities = dict(get_pick_list().values_list("pk", "to_pick"))
    waiting_quantities = Counter[int]()
    for shipment in Shipment.objects.filter(status=Shipment.Status.WAITING).iterator():
        for item in get_items(shipment):
            waiting_quantities[item.product_id] += item.quantity
    # If the pick list changed while the shipments were read, the two results are not comparable.
    is_unchanged = listed_quantities == dict(get_pick_list().values_list("pk", "to_pick"))
    if is_unchanged and listed_quantities != waiting_quantities:
        product_ids = sorted({product_id for product_id, _ in listed_quantities.items() ^ waiting_quantities.items()})
        yield Finding(
            f"The pick list does not match the waiting orders for products {product_ids[:10]}.",
            "The warehouse tables were modified outside Argos. Revert that; until then, pick from each order's page.",
        )
