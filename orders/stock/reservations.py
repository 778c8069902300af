"""An order's reservation of stock. The caller holds the order's lock."""

from collections.abc import Sequence

from argos_site.core.limits import MAX_INTEGER
from orders.lifecycle.records import OrderRecord
from orders.models import Order, OrderLine, StockMovement
from orders.stock.ledger import LockedStock, Movement, build_withdrawal, lock_products, move_stock

_ORDER = StockMovement.Kind.ORDER.value


def build_reservation(
    order_id: int, customer_id: int, product_id: int, quantity: int, stock_before: int | None
) -> Movement:
    made_by, is_tracked = f"customer {customer_id}", stock_before is not None
    return build_withdrawal(product_id, quantity, _ORDER, str(order_id), made_by, None, is_tracked=is_tracked)


def renew_reservation(record: OrderRecord, stock: LockedStock) -> bool:
    """Reserve all lines of an order whose reservation expired, or none. Return whether there was enough stock."""
    order, quantities = record.order, record.quantities
    if any(key not in stock.products or not stock.products[key].has_stock(count) for key, count in quantities.items()):
        return False
    movements = []
    for line in record.lines:
        line.stock_before = stock.withdraw(line.product_id, line.quantity)  # tracking may have been switched since
        movements.append(
            build_reservation(order.pk, order.customer_id, line.product_id, line.quantity, line.stock_before)
        )
    OrderLine.objects.bulk_update(record.lines, ["stock_before"])
    move_stock(movements)
    _set_holds_stock([record], True)
    return True


def release_stock(records: Sequence[OrderRecord], kind: StockMovement.Kind, *, performed_by: str) -> None:
    """Return the units that were taken from stock, to the products that still exist and still track it."""
    if not (records := [record for record in records if record.order.holds_stock]):
        return
    products = lock_products(line.product_id for record in records for line in record.lines)
    movements = []
    for record in records:
        for line in record.lines:
            product = products.get(line.product_id)
            if product and product.tracks_stock and line.stock_before is not None:
                change = min(line.quantity, MAX_INTEGER - product.stock)
                product.stock += change
                movements.append(Movement(product.pk, change, kind.value, str(record.order.pk), performed_by))
    move_stock(movements)
    _set_holds_stock(records, False)


def _set_holds_stock(records: Sequence[OrderRecord], holds_stock: bool) -> None:
    Order.objects.filter(pk__in=[record.order.pk for record in records]).update(holds_stock=holds_stock)
    for record in records:
        record.order.holds_stock = holds_stock
