"""An order together with its lines, payments and refunds, loaded for many orders in four queries."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import msgspec
from django.db.models import QuerySet

from argos_site.bus.order_events import (
    LineSnapshot,
    OrderSnapshot,
    PaymentSnapshot,
    RefundSnapshot,
    ShippingAddress,
    Tracking,
)
from argos_site.core.logs import request_id
from argos_site.db.by_ids import RowLock, select_instances
from orders.errors import OrderNotFoundError
from orders.models import Order, OrderLine, Payment, Refund


@dataclass(slots=True, eq=False)
class OrderRecord:
    order: Order
    lines: list[OrderLine] = field(default_factory=list)
    payments: list[Payment] = field(default_factory=list)  # oldest first
    refunds: list[Refund] = field(default_factory=list)
    request_id: str = field(default_factory=request_id.get)  # for its events, since a batch serves many requests

    @property
    def latest_payment(self) -> Payment:
        return self.payments[-1]

    @property
    def quantities(self) -> dict[int, int]:
        return {line.product_id: line.quantity for line in self.lines}

    @property
    def refund_status(self) -> str:
        """`due` while any refund is not completed, otherwise `made` or `none`."""
        statuses = {refund.status for refund in self.refunds} - {Refund.Status.CANCELLED}
        return Refund.Status.DUE if statuses - {Refund.Status.MADE} else Refund.Status.MADE if statuses else "none"

    def build_snapshot(self) -> OrderSnapshot:
        order = self.order
        return OrderSnapshot(
            order_id=order.pk,
            customer_id=order.customer_id,
            status=str(order.status),
            total=order.total,
            currency=order.currency,
            country=order.country,
            created_at=order.created_at,
            placed_at=order.placed_at,
            lines=[
                LineSnapshot(line.product_id, line.name, line.price, line.quantity, line.sku) for line in self.lines
            ],
            payments=[
                PaymentSnapshot(
                    payment.key,
                    str(payment.status),
                    payment.amount,
                    payment.card_last_four,
                    payment.provider,
                    payment.reference,
                    payment.dispute_status,
                )
                for payment in self.payments
            ],
            refunds=[build_refund_snapshot(refund) for refund in self.refunds],
            email=order.email,
            shipping_address=msgspec.convert(order.shipping_address, ShippingAddress | None),
            tracking=msgspec.convert(order.tracking, Tracking | None),
            holds_stock=order.holds_stock,
        )


def build_refund_snapshot(refund: Refund) -> RefundSnapshot:
    return RefundSnapshot(refund.pk, str(refund.status), refund.amount)


def load_records(orders: QuerySet[Order] | Iterable[Order]) -> dict[int, OrderRecord]:
    """Return records by order id. `prefetch_related` would build three querysets for each order."""
    orders = list(orders)
    return _build_records(orders, [order.pk for order in orders])


def lock_orders(order_ids: Iterable[int]) -> dict[int, OrderRecord]:
    """An order's lock also covers its lines, payments and refunds."""
    order_ids = list(order_ids)
    return _build_records(select_instances(Order, "id", order_ids, RowLock.WAIT), order_ids)


def lock_order(order_id: int) -> OrderRecord:
    if record := lock_orders([order_id]).get(order_id):
        return record
    raise OrderNotFoundError(order_id)


def _build_records(orders: Iterable[Order], order_ids: list[int]) -> dict[int, OrderRecord]:
    lines = select_instances(OrderLine, "order_id", order_ids)  # all three before reading any, to share a round trip
    payments = select_instances(Payment, "order_id", order_ids)
    refunds = select_instances(Refund, "order_id", order_ids)
    records = {order.pk: OrderRecord(order) for order in orders}
    # A row whose order was committed only after `orders` was read has no record.
    for line in lines:
        if record := records.get(line.order_id):
            record.lines.append(line)
    for payment in payments:
        if record := records.get(payment.order_id):
            record.payments.append(payment)
    for refund in refunds:
        if record := records.get(refund.order_id):
            record.refunds.append(refund)
    return records
