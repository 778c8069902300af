from orders.models.blocked_cards import BlockedCard
from orders.models.carts import Cart, CartLine
from orders.models.draws import Draw, DrawEntry
from orders.models.drops import Drop, DropPurchase
from orders.models.history import EuSale, OrderEvent
from orders.models.orders import Order, OrderLine
from orders.models.payments import Payment
from orders.models.products import CatalogueUpload, Product, StockMovement
from orders.models.rate_limits import RateLimitSchedule
from orders.models.refunds import Refund

__all__ = [
    "BlockedCard",
    "Cart",
    "CartLine",
    "CatalogueUpload",
    "Draw",
    "DrawEntry",
    "Drop",
    "DropPurchase",
    "EuSale",
    "Order",
    "OrderEvent",
    "OrderLine",
    "Payment",
    "Product",
    "RateLimitSchedule",
    "Refund",
    "StockMovement",
]
