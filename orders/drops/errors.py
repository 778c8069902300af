from argos_site.core.errors import ArgosError, ConflictError, NotFoundError
from orders.models import Drop


class DropNotFoundError(NotFoundError):
    def __init__(self, drop_id: int) -> None:
        super().__init__(f"There is no drop {drop_id}.")


class NotOnSaleError(ConflictError):
    code = "not_on_sale"

    def __init__(self, product_id: int, drop: Drop, *, reason: str) -> None:
        super().__init__(f"Product {product_id} is in drop {drop.pk}, which {reason}.")
        self.details = {"drop_id": drop.pk}


class DirectSaleError(ConflictError):
    code = NotOnSaleError.code

    def __init__(self, product_id: int, drop_id: int) -> None:
        super().__init__(f"Product {product_id} is in drop {drop_id}, which sells only through checkout.")
        self.details = {"drop_id": drop_id}


class EntryRequiredError(NotOnSaleError):
    """Checkout handles it by entering the cart in the draw."""

    def __init__(self, product_id: int, drop: Drop) -> None:
        super().__init__(product_id, drop, reason="sells only to the winners of its draw")


class DrawOverError(ConflictError):
    code = "not_on_sale"

    def __init__(self, drop_id: int) -> None:
        super().__init__(f"This cart did not win the draw of drop {drop_id}. Nothing was charged.")
        self.details = {"drop_id": drop_id}


class BuyerLimitError(ConflictError):
    """It does not say which identity matched, because that would disclose another buyer's purchase."""

    code = "over_buyer_limit"

    def __init__(self, drop: Drop) -> None:
        super().__init__(f"Drop {drop.pk} is limited to {drop.limit_per_buyer} per buyer. Nothing was charged.")
        self.details = {"drop_id": drop.pk}


class KeyedCartRequiredError(ArgosError):
    status, code = 403, "keyed_cart_required"

    def __init__(self, drop: Drop) -> None:
        super().__init__(f"Drop {drop.pk} accepts only carts that were created with an API key.")
        self.details = {"drop_id": drop.pk}
