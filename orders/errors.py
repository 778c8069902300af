from decimal import Decimal

from argos_site.core.errors import ArgosError, ConflictError, InvalidInputError, NotFoundError, RateLimitError


class ProductNotFoundError(NotFoundError):
    def __init__(self, product_id: int) -> None:
        super().__init__(f"There is no product {product_id}.")


class OrderNotFoundError(NotFoundError):
    def __init__(self, order_id: int) -> None:
        super().__init__(f"There is no order {order_id}.")


class OutOfStockError(ConflictError):
    code = "out_of_stock"

    def __init__(self, product_id: int, *, requested_quantity: int, stock: int) -> None:
        super().__init__(f"Product {product_id} has {stock} in stock, and {requested_quantity} were requested.")


class ImplausibleQuantityError(OutOfStockError):
    """Below MIN_QUANTITY, a request for more than the stock is an ordinary sell-out."""

    MIN_QUANTITY = 1000


class OrderLimitError(InvalidInputError):
    code = "over_order_limit"

    def __init__(self, product_id: int, *, limit: int) -> None:
        super().__init__(f"Product {product_id} is limited to {limit} per order.")


class PriceChangedError(ConflictError):
    code = "price_changed"

    def __init__(self, *, total: Decimal, accepted_total: Decimal, currency: str) -> None:
        super().__init__(
            f"The total is now {total} {currency}, which is above {accepted_total}. Nothing was charged. "
            f"To accept it, check out again with expected_total {total}."
        )
        self.details = {"total": total, "currency": currency}


class PaymentDeclinedError(ArgosError):
    status, code = 402, "declined"

    def __init__(self) -> None:
        super().__init__("The card was declined.")


class CardBlockedError(ArgosError):
    status, code = 402, "card_blocked"

    def __init__(self) -> None:
        super().__init__("The shop does not accept this card. Nothing was charged.")


class PaymentThrottledError(RateLimitError):
    def __init__(self, message: str, *, retry_after: int) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class PaymentPendingError(ConflictError):
    code = "payment_pending"

    def __init__(self) -> None:
        super().__init__("This cart's payment is not settled yet. It will not be charged twice; check the cart later.")


class CartNotFoundError(NotFoundError):
    def __init__(self) -> None:
        super().__init__("There is no such cart.")


class OverRefundError(ConflictError):
    code = "over_refundable_amount"
