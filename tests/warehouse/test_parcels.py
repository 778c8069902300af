import pytest

from argos_site.bus import topology
from argos_site.bus.actors import get_enabled_actors
from argos_site.bus.order_events import OrderUpdated
from argos_site.core.errors import InvalidFieldsError
from orders.models import Product
from tests.support.shop import SHIPPING_ADDRESS, TRACKING
from warehouse.models import OrderDetails, Shipment
from warehouse.tracking import parse_tracking


@pytest.fixture
def product_id(shop, authorizer):
    product_id = shop.add_product()
    Product.objects.update(sku="MUG-1")
    return product_id


def pause_queue(event_bus, queue):
    event_bus.attach([actor for actor in get_enabled_actors() if actor.queue != queue])


def resume_queues(event_bus):
    event_bus.attach(get_enabled_actors())
    event_bus.retry_now()


@pytest.mark.parametrize("late_queue", [topology.FULFILMENT, topology.ORDER_DETAILS], ids=lambda queue: queue.name)
def test_shipment_has_address_and_sku_whichever_message_is_late(shop, event_bus, product_id, late_queue):
    pause_queue(event_bus, late_queue)
    shop.place_order(product_id)
    resume_queues(event_bus)
    [shipment] = shop.list_items("/warehouse/shipments")
    assert shipment["shipping_address"] == SHIPPING_ADDRESS | {"line2": "", "region": "", "postal_code": ""}
    assert shipment["items"] == [{"productId": product_id, "quantity": 1, "sku": "MUG-1"}]


def test_order_cannot_ship_until_its_address_arrives(shop, event_bus, product_id):
    pause_queue(event_bus, topology.ORDER_DETAILS)
    order_id = shop.place_order(product_id)
    assert shop.list_items("/warehouse/shipments")[0]["is_address_pending"] is True
    assert shop.close_shipment(order_id).status_code == 409
    resume_queues(event_bus)
    assert shop.close_shipment(order_id).status_code == 200


def test_skipped_order_queue_stores_details_and_creates_no_shipment(shop, event_bus, product_id, settings):
    settings.ARGOS_SKIP_QUEUES = ["order_queue"]
    event_bus.attach(get_enabled_actors())
    shop.place_order(product_id)
    assert OrderDetails.objects.get().shipping_address["city"] == "Köln"
    assert not Shipment.objects.exists()


def test_external_order_does_not_get_the_address_of_a_local_order(shop, event_bus, product_id):
    order_id = shop.place_order(product_id)
    items = [{"productId": product_id, "quantity": 1}]
    event_bus.publish_as_peer("", "order_queue", {"orderId": order_id, "shoppingCartId": 1, "items": items})
    assert shop.list_items("/warehouse/shipments")[1]["shipping_address"] is None


@pytest.mark.parametrize("late_queue", [topology.AUDIT, topology.TRACKING], ids=lambda queue: queue.name)
def test_shipped_update_has_tracking_whichever_message_is_late(shop, event_bus, product_id, late_queue):
    order_id = shop.place_order(product_id)
    pause_queue(event_bus, late_queue)
    assert shop.close_shipment(order_id, **TRACKING).json()["tracking"] == TRACKING
    resume_queues(event_bus)
    [message] = [message for message in event_bus.published if message.routing_key == "order.shipped"]
    assert OrderUpdated.decode(message.body).order.tracking.tracking_number == "JD0001"
    assert shop.get(f"/orders/orders/{order_id}").json()["tracking"] == TRACKING
    documented = repr([(item.body, item.headers) for item in event_bus.published if item.exchange == "order.exchange"])
    assert [value for value in ("JD0001", "Test Buyer", "MUG-1") if value in documented] == []


def test_repeated_ship_call_conflicts_only_if_tracking_differs(shop, product_id):
    order_id = shop.place_order(product_id)
    bodies = [TRACKING, TRACKING, {}, {"carrier": "UPS"}]
    assert [shop.close_shipment(order_id, **body).status_code for body in bodies] == [200, 200, 200, 409]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("tracking_url", "javascript:alert(1)"),
        ("tracking_url", "ftp://carrier.example/1"),
        ("carrier", "DHL\nBcc: a@example.com"),
        ("tracking_number", "1" * 101),
    ],
)
def test_invalid_tracking_field_is_named(name, value):
    with pytest.raises(InvalidFieldsError, match=f"^{name}: "):
        parse_tracking(**{name: value})


def test_admin_shows_address_and_ships_with_tracking(shop, admin_client, product_id):
    order_id = shop.place_order(product_id, shipping_address=SHIPPING_ADDRESS | {"name": "<b>Buyer"})
    url, shipment_id = "/admin/warehouse/shipment/", Shipment.objects.get().pk
    page = admin_client.get(f"{url}{shipment_id}/change/").text
    assert "&lt;b&gt;Buyer" in page
    assert "MUG-1" in page
    action = {"action": "ship_with_tracking", "_selected_action": shipment_id}
    assert 'name="tracking_number"' in admin_client.post(url, action).text
    action["confirmed"] = "1"
    assert "http or https" in admin_client.post(url, action | {"tracking_url": "javascript:1"}).text
    admin_client.post(url, action | TRACKING)
    assert f'href="{TRACKING["tracking_url"]}"' in admin_client.get(f"/admin/orders/order/{order_id}/change/").text
