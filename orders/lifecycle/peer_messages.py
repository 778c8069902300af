"""The documented order and sale messages of a placed order, in the form that the Java services read."""

from argos_site.bus.events import (
    CancellationRequested,
    Header,
    OrderChanged,
    OrderEventType,
    OrderItem,
    ProductSold,
    build_order_routing_key,
    to_wire_time,
)
from argos_site.bus.messages import Message
from argos_site.bus.outbox import build_message
from argos_site.core.addresses import NO_ADDRESS
from orders.checkout.countries import get_region
from orders.lifecycle.records import OrderRecord


def build_placed_message(record: OrderRecord) -> Message:
    order, region = record.order, get_region(record.order.country)
    return build_message(
        OrderChanged(order.pk, order.cart_id, [OrderItem(line.product_id, line.quantity) for line in record.lines]),
        routing_key=build_order_routing_key(region, OrderEventType.PLACED),
        headers={Header.ORDER_IS_OURS: 1, Header.REGION: region, Header.HAS_ADDRESS: int(bool(order.shipping_address))},
    )


def build_cancellation_request(record: OrderRecord, *, performed_by: str) -> Message:
    order, items = record.order, [OrderItem(line.product_id, line.quantity) for line in record.lines]
    return build_message(
        CancellationRequested(order.pk, order.cart_id, items),
        headers={Header.ORDER_IS_OURS: 1, Header.REGION: get_region(order.country), Header.BY: performed_by},
    )


def build_sale_messages(record: OrderRecord) -> list[Message]:
    order, payment = record.order, record.latest_payment
    address, sold_at = order.client_address or NO_ADDRESS.text, to_wire_time(payment.created_at)
    buyer: dict[str, str | int] = {Header.CART: str(order.cart_id), Header.CARD: payment.card_fingerprint}
    return [
        build_message(
            ProductSold(line.product_id, line.quantity, address, time_stamp=sold_at),
            headers={Header.STOCK_BEFORE: line.stock_before or 0, **buyer},
        )
        for line in record.lines
    ]
