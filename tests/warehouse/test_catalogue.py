import itertools
from decimal import Decimal

import pytest

from argos_site.bus.events import Header, ProductChange, ProductChanged, ProductDetails
from argos_site.bus.outbox import build_message
from warehouse.models import CatalogueItem

LAPTOP = {"productID": 42, "productName": "Laptop", "productPrice": 999.99, "productStock": 50}


def build_product_message(product_id, version, change):
    event = ProductChanged(ProductDetails(product_id, f"v{version}", Decimal(1), 0))
    return build_message(event, routing_key=change, headers={Header.VERSION: version})


@pytest.mark.parametrize("last_change", [ProductChange.UPDATED, ProductChange.DELETED])
def test_highest_version_is_stored_in_any_delivery_order(event_bus, last_change):
    history = [(1, ProductChange.CREATED), (2, ProductChange.UPDATED), (3, last_change), (2, ProductChange.UPDATED)]
    for product_id, permutation in enumerate(itertools.permutations(history)):
        for version, change in permutation:
            event_bus.publish([build_product_message(product_id, version, change)])
    assert set(CatalogueItem.objects.values_list("name", "is_deleted")) == {
        ("v3", last_change == ProductChange.DELETED)
    }


def test_unversioned_events_apply_in_arrival_order_with_or_without_wrapper(event_bus):
    event_bus.publish_as_peer("shop.exchange", "shop.event.product.#", LAPTOP)
    assert CatalogueItem.objects.get().price == Decimal("999.99")
    event_bus.publish_as_peer(
        "shop.exchange", "shop.event.product.updated", {"response": {**LAPTOP, "productName": "B"}}
    )
    assert CatalogueItem.objects.get().name == "B"


def test_repeated_unversioned_event_is_not_deduplicated(event_bus):
    for name in ["A", "B", "A"]:
        event_bus.publish_as_peer("shop.exchange", "shop.event.product.updated", {**LAPTOP, "productName": name})
    assert CatalogueItem.objects.get().name == "A"
