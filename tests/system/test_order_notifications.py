import pytest

from tests.notify.order_updates import WEBHOOK_SECRET, run_verifying_receiver
from tests.support.shop import SHIPPING_ADDRESS
from tests.support.waiting import wait_until

pytestmark = pytest.mark.system


def test_placed_and_shipped_order_reaches_the_buyer_and_the_endpoint(production, authorizer, mailbox):
    with run_verifying_receiver() as receiver:
        shop = production.start_server(
            ARGOS_AUTHORIZER_URL=authorizer.url,
            EMAIL_URL=mailbox.url,
            ARGOS_WEBHOOK_URLS=receiver.url,
            ARGOS_WEBHOOK_SECRET=WEBHOOK_SECRET,
        )
        cart = shop.create_cart({shop.add_product(): 1})
        order_id = shop.checkout(cart, email="buyer@example.com", shipping_address=SHIPPING_ADDRESS).json()["order_id"]
        [shipment] = wait_until(lambda: shop.list_items("/warehouse/shipments"))
        shop.post(f"/warehouse/shipments/{shipment['id']}/ship").raise_for_status()
        wait_until(lambda: len(receiver.events) >= 2 and len(mailbox.messages) >= 2)
    assert [event["type"] for event in receiver.events] == ["order.placed", "order.shipped"]
    assert [message["Subject"] for message in mailbox.messages] == [
        f"Your order {order_id} is confirmed",
        f"Your order {order_id} has shipped",
    ]
    assert "buyer@example.com" not in production.log
