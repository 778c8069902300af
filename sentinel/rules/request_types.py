"""Classifies a request by its method, path and response status."""

import posixpath
from enum import Enum, auto
from urllib.parse import unquote

from django.conf import settings

LOGIN_PATH = "/admin/login/"
STATIC_PREFIX = "/static/"
NEW_CART_PATH = "/shopping-cart"
CART_PREFIX = "/shopping-carts/"
DROP_PREFIX = "/orders/drops/"
# Not 402, which the decline rules count, nor 409, which a buyer gets for a product that is sold out or not on sale.
INVALID_REQUEST_STATUSES = frozenset({400, 404, 405})


class PurchaseType(Enum):
    SALE = auto()  # counted on arrival
    CHECKOUT = auto()  # counted by its response status


def get_purchase_type(method: str, path: str) -> PurchaseType | None:
    """Return None if the request is not a purchase. `method` is in upper case."""
    if method not in ("POST", "PUT", "PATCH"):
        return None
    if (pattern := settings.ARGOS_PURCHASE_PATHS) and pattern.match(path.rstrip("/")):
        return PurchaseType.SALE
    if method != "POST":
        return None
    if path.endswith("/sell"):
        return PurchaseType.SALE
    return PurchaseType.CHECKOUT if path.endswith("/checkout") else None


def is_asset(method: str, path: str) -> bool:
    return path.startswith(STATIC_PREFIX) and method in ("GET", "HEAD")


def is_cart_request(method: str, path: str) -> bool:
    """Return whether the request creates, uses or polls a cart, or polls a drop."""
    if path.startswith(DROP_PREFIX):
        return method == "GET" and path.removeprefix(DROP_PREFIX).isdecimal()
    return path.startswith(CART_PREFIX) or path == NEW_CART_PATH


def get_cart_suffix(path: str) -> str:
    """Return the last 5 digits of the cart id in `path`, as deploy/nginx.conf logs them. The whole id is a secret."""
    # A detection stores the suffix, and PostgreSQL refuses text that contains NUL.
    return path.removeprefix(CART_PREFIX).partition("/")[0][-5:].replace("\0", "")


def normalize_path(uri: str) -> str:
    """Return the path as nginx routes it, so that `/static/../%62uy` is counted as `/buy`."""
    path = unquote(uri.partition("?")[0].partition("#")[0])
    if "/." not in path and "//" not in path:
        return path
    return posixpath.normpath("/" + path.lstrip("/")).rstrip("/") + ("/" if path.endswith("/") else "")
