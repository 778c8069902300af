"""Maps the columns of each supported file format to `RawProductRow`s."""

from orders.catalogue.importing.formats.argos import ARGOS
from orders.catalogue.importing.formats.base import Format
from orders.catalogue.importing.formats.shopify import SHOPIFY
from orders.catalogue.importing.formats.woocommerce import WOOCOMMERCE


def detect_format(headers: set[str]) -> Format | None:
    return next((candidate for candidate in (SHOPIFY, WOOCOMMERCE, ARGOS) if candidate.matches_headers(headers)), None)
