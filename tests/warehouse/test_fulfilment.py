import pytest
from msgspec.structs import replace

from argos_site.bus.actors import get_enabled_actors
from orders.models import EuSale, Order, OrderEvent
from tests.support.commands import run_command
from tests.support.waiting import map_concurrently
from warehouse.models import Shipment


@pytest.fixture
def product_id(shop, authorizer):
    return shop.add_product(stock=10, price=4.50)


def place_order(shop, product_id, country="DE"):
    cart = shop.create_cart({product_id: 2})
    shop.checkout(cart, country=country).raise_for_status()
    return cart


def close_shipment(shop, action, **filters):
    return shop.post(f"/warehouse/shipments/{Shipment.objects.get(**filters).pk}/{action}")


def attach_actors_except(event_bus, *queues):
    event_bus.attach([actor for actor in get_enabled_actors() if actor.queue.name not in queues])


def test_shipping_clears_pick_list_and_updates_order_status(shop, admin_client, product_id):
    cart = place_order(shop, product_id)
    assert shop.list_items("/warehouse/pick-list") == [{"product_id": product_id, "name": "Mug", "to_pick": 2}]
    admin_client.post("/admin/warehouse/shipment/", {"action": "ship", "_selected_action": Shipment.objects.get().pk})
    assert shop.list_items("/warehouse/pick-list") == []
    assert shop.get(cart).json()["order"]["status"] == "shipped"
    assert "shipped" in admin_client.get(f"/admin/orders/order/{Order.objects.get().pk}/change/").text
    assert close_shipment(shop, "cancel").status_code == 409


def test_shipment_json_keeps_is_ours_field(shop, product_id):
    place_order(shop, product_id)
    [shipment] = shop.list_items("/warehouse/shipments")
    assert shipment["is_ours"] is True
    assert close_shipment(shop, "ship").json()["is_ours"] is True


def test_cancellation_restocks_once_and_marks_refund_due(shop, event_bus, product_id):
    cart = place_order(shop, product_id)
    assert [close_shipment(shop, "cancel").status_code for _ in range(2)] == [200, 200]
    event_bus.publish(
        [replace(message, id="another") for message in event_bus.published if message.routing_key.endswith("cancelled")]
    )
    assert shop.get_stock(product_id) == 10
    assert shop.get(cart).json()["order"]["refund"] == "due"
    assert shop.get("/warehouse/summary").json() == {"orders": 0, "quantities": {}}


def test_only_one_of_concurrent_ship_and_cancel_succeeds(shop, product_id):
    place_order(shop, product_id)
    assert sorted(map_concurrently(lambda action: close_shipment(shop, action).status_code, ["ship", "cancel"])) == [
        200,
        409,
    ]


def test_external_order_with_same_ids_gets_separate_shipment(shop, event_bus, product_id):
    place_order(shop, product_id)
    local_order = Order.objects.get()
    items = [{"productId": product_id, "quantity": 1}, {"productId": 999, "quantity": 4}]
    external_order = {"orderId": local_order.pk, "shoppingCartId": local_order.cart_id, "items": items}
    event_bus.publish_as_peer("", "order_queue", external_order, dict(reversed(external_order.items())))
    assert shop.get("/warehouse/summary").json() == {"orders": 2, "quantities": {str(product_id): 3, "999": 4}}
    close_shipment(shop, "cancel", is_local_order=False)
    assert shop.get_stock(product_id) == 8
    assert Order.objects.get().status == "placed"


def test_status_and_ledger_are_correct_when_events_arrive_in_reverse_order(shop, event_bus, product_id):
    attach_actors_except(event_bus, "argos.orders.audit.queue", "argos.orders.eu.queue")
    place_order(shop, product_id)
    close_shipment(shop, "cancel")
    attach_actors_except(event_bus)
    for message in [message for message in reversed(event_bus.published) if message.exchange == "order.exchange"]:
        event_bus.publish([message])
    assert Order.objects.get().status == "cancelled"
    assert [event.step for event in OrderEvent.objects.order_by("occurred_at")] == ["placed", "cancelled", "refund_due"]
    assert EuSale.objects.values_list("country", "is_cancelled").get() == ("DE", True)


def test_eu_sales_are_exported_by_country(shop, admin_client, product_id):
    for country in ["de", "DE", "fr", "US", "IT"]:
        place_order(shop, product_id, country)
    close_shipment(shop, "cancel", order_id=Order.objects.get(country="IT").pk)
    assert run_command("export_eu_sales").split()[1:] == ['"DE","USD",2,18.00,0.00', '"FR","USD",1,9.00,0.00']
    assert "18.00" in admin_client.get("/admin/orders/eusale/").text
