"""Order lookups that the API and the commands share."""

from datetime import datetime

from django.db.models import QuerySet

from orders.errors import OrderNotFoundError
from orders.lifecycle.records import OrderRecord, load_records
from orders.models import Order, OrderLine, Payment


def get_order(order_id: int) -> OrderRecord:
    if record := load_records(Order.objects.filter(pk=order_id)).get(order_id):
        return record
    raise OrderNotFoundError(order_id)


def get_buyer_order_ids(order: Order) -> list[int]:
    """Return the ids of the orders with the e-mail address of `order`, or only its own id if it has none."""
    return sorted(filter_orders(email=order.email).values_list("pk", flat=True)) if order.email else [order.pk]


def filter_orders(
    *,
    status: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    email: str | None = None,
    customer_id: int | None = None,
    product_id: int | None = None,
    country: str | None = None,
    payment_reference: str | None = None,
) -> QuerySet[Order]:
    """Return the orders that match every argument that is not None. `since` is inclusive and `until` exclusive."""
    lookups = {
        "status": status,
        "created_at__gte": since,
        "created_at__lt": until,
        "email__upper_exact": email,
        "customer_id": customer_id,
        "country__iexact": country,
    }
    orders = Order.objects.filter(**{name: value for name, value in lookups.items() if value is not None})
    if product_id is not None:
        orders = orders.filter(pk__in=OrderLine.objects.filter(product_id=product_id).values("order_id"))
    if payment_reference is not None:
        orders = orders.filter(pk__in=Payment.objects.filter(reference=payment_reference).values("order_id"))
    return orders
