from contextlib import closing
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone
from msgspec.structs import replace

from argos_site.bus import pending, topology
from argos_site.bus.actors import get_enabled_actors
from argos_site.bus.backends.rabbitmq.backend import RabbitBus
from argos_site.bus.backends.registry import override_bus
from argos_site.bus.message_store import UNROUTABLE, store_messages
from argos_site.bus.operations.dead_letters import list_dead_letters
from orders.lifecycle.erasure import erase_expired_buyer_data, redact_stored_messages
from orders.models import Order, OrderEvent
from orders.payments import sandbox
from tests.orders.personal_data import get_tables_with_personal_data
from tests.support.shop import BUYER_EMAIL, SHIPPING_ADDRESS, TRACKING
from warehouse.models import OrderDetails


def erase_buyer(shop):
    return shop.post("/orders/buyers/erase", json={"email": BUYER_EMAIL.upper()}).raise_for_status().json()


def test_erasure_reaches_every_table_and_keeps_other_buyers(shop, event_bus, mailbox, product_id):
    order_id = shop.place_order(product_id)
    shop.close_shipment(order_id, **TRACKING)
    other_address = SHIPPING_ADDRESS | {"line1": "2 Other Street"}
    other_id = shop.place_order(product_id, email="other@example.com", shipping_address=other_address)
    messages = list(event_bus.published)
    store_messages(UNROUTABLE, messages)
    event_bus.send(topology.ORDER_DETAILS.dead_letter_queue_name, messages)
    pending.track_sent_messages(topology.ORDER_DETAILS.name, messages)
    assert get_tables_with_personal_data() == {
        *("orders.Order", "warehouse.OrderDetails", "warehouse.Shipment", "notify.OrderNotification"),
        *("bus.StoredMessage", "bus.PendingBatch"),
    }

    assert erase_buyer(shop) == {
        "erased_order_ids": [order_id],
        "open_order_ids": [],
        "erased_entry_ids": [],
        "open_entry_ids": [],
    }
    assert get_tables_with_personal_data() == set()
    assert event_bus.get_queue_stats([topology.ORDER_DETAILS])[topology.ORDER_DETAILS.name].dead == len(messages)
    assert shop.get(f"/orders/orders/{order_id}").json()["total"] == 4.5
    assert shop.list_items("/warehouse/shipments", order_id=other_id)[0]["shipping_address"] is not None
    assert OrderEvent.objects.get(step="erased").performed_by.startswith("key tests")


def test_dead_letters_in_rabbitmq_are_redacted(shop, event_bus, product_id, broker_url):
    shop.close_shipment(shop.place_order(product_id))
    erase_buyer(shop)
    messages = {message.routing_key: message for message in event_bus.published}
    queue = topology.ORDER_DETAILS
    with closing(RabbitBus(broker_url)) as rabbit_bus, override_bus(rabbit_bus):
        rabbit_bus.send(queue.dead_letter_queue_name, [replace(messages["order.placed"], reason="Test failure")])
        redact_stored_messages([queue.decode(messages["order.erased"])])
        [dead_letter] = list_dead_letters(queue.name)
    assert queue.decode(dead_letter.message).order.email == ""
    assert dead_letter.reason == "Test failure"


def test_delayed_update_does_not_restore_the_address(shop, event_bus, product_id):
    event_bus.attach([actor for actor in get_enabled_actors() if actor.queue != topology.ORDER_DETAILS])
    shop.close_shipment(shop.place_order(product_id), "cancel")
    [placed_message] = [message for message in event_bus.published if message.routing_key == "order.placed"]
    event_bus.attach(get_enabled_actors())
    erase_buyer(shop)
    event_bus.send(topology.ORDER_DETAILS.name, [replace(placed_message, id="delayed")])
    assert OrderDetails.objects.get().shipping_address is None


def test_erased_unpaid_order_can_be_placed_with_a_new_address(shop, mailbox, product_id):
    cart, buyer = shop.create_cart({product_id: 1}), {"email": BUYER_EMAIL, "shipping_address": SHIPPING_ADDRESS}
    shop.checkout(cart, sandbox.DECLINED_CARD, **buyer)
    [order_id] = erase_buyer(shop)["erased_order_ids"]
    shop.checkout(cart, **buyer)
    assert "notify.OrderNotification" in get_tables_with_personal_data()
    assert shop.close_shipment(order_id).json()["shipping_address"]["city"] == "Köln"


def test_command_fails_for_an_open_order_and_keeps_its_address(shop, product_id):
    order_id = shop.place_order(product_id)
    with pytest.raises(CommandError, match=rf"\[{order_id}\] are open"):
        call_command("erase_buyer", BUYER_EMAIL)
    assert shop.close_shipment(order_id).json()["shipping_address"] is not None
    call_command("erase_buyer", BUYER_EMAIL)
    assert Order.objects.get().email == ""


def test_empty_email_is_refused(shop):
    assert shop.post("/orders/buyers/erase", json={"email": " "}).status_code == 400


def test_retention_erases_only_old_closed_orders_once(shop, product_id, settings):
    old_id, open_id, recent_id = [shop.place_order(product_id) for _ in range(3)]
    for order_id in (old_id, recent_id):
        shop.close_shipment(order_id)
    expired_at = timezone.now() - timedelta(days=settings.ARGOS_BUYER_DAYS, seconds=1)
    Order.objects.filter(pk__in=[old_id, open_id]).update(created_at=expired_at)
    for _ in range(2):
        erase_expired_buyer_data()
    assert Order.objects.get(email="").pk == old_id
    assert OrderEvent.objects.get(step="erased").order_id == old_id


def test_admin_erases_all_orders_of_the_buyer_after_confirmation(shop, admin_client, product_id):
    order_ids = [shop.place_order(product_id) for _ in range(2)]
    for order_id in order_ids:
        shop.close_shipment(order_id)
    page = admin_client.post("/admin/orders/order/", {"action": "erase_buyer", "_selected_action": order_ids[0]})
    assert f'name="_selected_action" value="{order_ids[1]}"' in page.text
    assert Order.objects.filter(email="").count() == 0
    admin_client.post("/admin/orders/order/", {"action": "erase_buyer", "_selected_action": order_ids, "confirmed": 1})
    assert Order.objects.filter(email="").count() == 2
