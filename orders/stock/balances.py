"""The stock that a product had after each of its movements."""

from collections.abc import Iterable

from django.db.models import Subquery, Sum
from django.db.models.functions import Coalesce

from orders.models import Product, StockMovement


def get_balances(movements: Iterable[StockMovement]) -> dict[int, int]:
    """Return the stock after each of `movements`, by movement id.

    It subtracts newer movements from the current stock, so it reads each of those once, and no older one.
    """
    balances: dict[int, int] = {}
    previous_by_product: dict[int, StockMovement] = {}
    for movement in sorted(movements, key=lambda movement: movement.pk, reverse=True):
        newer_movements = StockMovement.objects.filter(product_id=movement.product_id, pk__gt=movement.pk)
        newer_total = Coalesce(Sum("change"), 0)
        if previous := previous_by_product.get(movement.product_id):
            newer_movements = newer_movements.filter(pk__lte=previous.pk)
            balance = balances[previous.pk] - newer_total
        else:  # one statement reads both, so that a concurrent sale is in both or in neither
            stock = Subquery(Product.objects.filter(pk=movement.product_id).values("stock"))
            balance = Coalesce(stock, 0) - newer_total
        balances[movement.pk] = newer_movements.aggregate(balance=balance)["balance"]
        previous_by_product[movement.product_id] = movement
    return balances
