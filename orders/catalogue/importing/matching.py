"""Matches imported rows to stored products, by the most stable identity first. Each product matches at most one row."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple
from unicodedata import normalize

from argos_site.core.errors import InvalidInputError
from orders.catalogue.importing import skus
from orders.catalogue.importing.formats import shopify, woocommerce
from orders.catalogue.importing.parser import ProductRow
from orders.models import Product
from orders.models.products import GENERATED_SKU_PATTERN


class StoredProduct(NamedTuple):
    """The fields that an import compares. A tuple loads several times faster than a model instance."""

    pk: int
    sku: str
    name: str
    source_id: str
    price: Decimal
    regular_price: Decimal | None
    sale_price: Decimal | None
    sale_starts_at: datetime | None
    sale_ends_at: datetime | None
    tracks_stock: bool
    stock: int
    max_per_order: int | None
    is_draft: bool
    is_drafted_by_import: bool

    @property
    def label(self) -> str:
        return f"product {self.pk} ({self.name!r}, SKU {self.sku!r})"

    @property
    def has_fallback_sku(self) -> bool:
        """Whether Argos chose the SKU, so that it is no evidence for or against a match."""
        return (
            bool(GENERATED_SKU_PATTERN.fullmatch(self.sku))
            or self.sku.startswith(woocommerce.SOURCE_ID_PREFIX)
            or self.source_id == shopify.SOURCE_ID_PREFIX + self.sku
        )


@dataclass(slots=True)
class Match:
    """A row with neither `product` nor `conflict` is a new product."""

    row: ProductRow
    name_key: str
    product: StoredProduct | None = None
    conflict: str = ""  # the reason to skip the row


def load_products() -> list[StoredProduct]:
    """SKUs and names are converted to NFC, like those of a file's rows. The API and the admin store any form."""
    return [
        StoredProduct(pk, normalize("NFC", sku), normalize("NFC", name), *values)
        for pk, sku, name, *values in Product.objects.order_by("pk").values_list(*StoredProduct._fields)
    ]


def get_name_key(name: str) -> str:
    return " ".join(woocommerce.unescape_entities(name).casefold().split())


def get_handle(source_id: str) -> str:
    """Return the Shopify handle in `source_id`, or an empty string."""
    return source_id.split("/")[1] if source_id.startswith(shopify.SOURCE_ID_PREFIX) else ""


class ProductMatcher:
    """Each step takes the pending rows and the products that no earlier step has matched, in linear time."""

    def __init__(self, rows: Iterable[ProductRow], products: list[StoredProduct]) -> None:
        self.matches = [Match(row, get_name_key(row.name)) for row in rows]
        self.unmatched_products = {product.pk: product for product in products}
        self._products_by_sku = {product.sku: product for product in products}

    def match_rows(self) -> None:
        self._reject_repeated_rows()
        self._match_by_source_id()
        # The name comes first, because a damaged SKU can equal the SKU of another product.
        self._match_by_sku(requires_same_name=True)
        self._match_by_damaged_sku()
        self._match_by_sku(requires_same_name=False)
        self._match_by_name()

    def iter_pending(self) -> Iterator[Match]:
        return (match for match in self.matches if not (match.product or match.conflict))

    def index_unmatched[K](self, get_keys: Callable[[StoredProduct], Iterable[K]]) -> dict[K, list[StoredProduct]]:
        index = defaultdict(list)
        if any(self.iter_pending()):
            for product in self.unmatched_products.values():
                for key in get_keys(product):
                    index[key].append(product)
        return dict(index)

    def _claim_product(self, match: Match, product: StoredProduct, conflict: str = "") -> None:
        """A conflict claims the product too, so that no other row changes it on the same doubtful evidence."""
        if self.unmatched_products.pop(product.pk, None):
            match.product, match.conflict = (None, conflict) if conflict else (product, "")

    def _reject_repeated_rows(self) -> None:
        """Repeated SKUs are rejected later, because different SKUs can be damaged to the same text."""
        identified_rows = {
            match.name_key: match.row.row_number
            for match in self.matches
            if (match.row.sku or match.row.source_id) and not match.row.error
        }
        first_rows: dict[tuple[str, str], ProductRow] = {}
        for match in self.matches:
            row = match.row
            if row.sku and not row.source_id:
                continue
            first_row = first_rows.setdefault((row.source_id, "" if row.source_id else match.name_key), row)
            if first_row is not row:
                match.conflict = f"it repeats the product in row {first_row.row_number}"
            elif not row.source_id and match.name_key in identified_rows:
                match.conflict = f"row {identified_rows[match.name_key]} has the same name, so this row needs a SKU"

    def _match_by_source_id(self) -> None:
        index = self.index_unmatched(lambda product: [(product.source_id, "" if product.source_id else product.sku)])
        confirmed_count, renamed_rows, conflict_count = 0, [], 0
        for match in self.iter_pending():
            row = match.row
            keys = [(row.source_id, ""), *(("", sku) for sku in row.legacy_skus)]
            if (product := next((index[key][0] for key in keys if key in index), None)) is None:
                continue
            conflict = ""
            if get_handle(row.source_id) or self._is_id_confirmed(match, product):
                confirmed_count += 1
            elif row.sku and (not product.has_fallback_sku or row.sku in self._products_by_sku):
                conflict_count += 1
                conflict = (
                    f"its ID belongs to {product.label}, which has another name and another SKU. If that is the same "
                    "product, change its SKU in the admin; if this row is from another shop, clear the row's ID"
                )
            elif not row.error:
                renamed_rows.append((row, product))
            self._claim_product(match, product, conflict)
        if renamed_rows and len(renamed_rows) + conflict_count > 1 and not confirmed_count:
            row, product = renamed_rows[0]
            raise InvalidInputError(
                f"The file seems to come from another shop: each known ID has another name, and no SKU confirms it. "
                f"Row {row.row_number} ({row.name!r}) has the ID of {product.label}. Clear the IDs of such rows. "
                "If these are the same products, rename one of them in the admin first."
            )

    @staticmethod
    def _is_id_confirmed(match: Match, product: StoredProduct) -> bool:
        """Every WooCommerce shop numbers its products alike, so an ID alone is weak evidence."""
        return match.name_key == get_name_key(product.name) or skus.is_damaged_copy(
            match.row.sku, woocommerce.unescape_entities(product.sku)
        )

    def _match_by_sku(self, *, requires_same_name: bool) -> None:
        for match in self.iter_pending():
            row, product = match.row, self._products_by_sku.get(match.row.sku)
            if product is None or (requires_same_name and match.name_key != get_name_key(product.name)):
                continue
            conflict = ""
            if not requires_same_name and _has_other_source_id(row, product) and not _is_similar(row, product):
                conflict = (
                    f"its SKU belongs to {product.label}, which has another name and another handle or ID. "
                    "If that is the same product, rename it in the admin; otherwise change one of the SKUs"
                )
            self._claim_product(match, product, conflict)

    def _match_by_damaged_sku(self) -> None:
        def get_keys(product: StoredProduct) -> list[tuple[str, Hashable]]:
            name_key = get_name_key(product.name)
            # Scientific notation has too few digits for a key, so its candidates are all products with the name.
            return [(name_key, key) for key in (None, *skus.get_stored_keys(product.sku))]

        index = self.index_unmatched(get_keys)
        for match in self.iter_pending():
            if (sku := match.row.sku) and (match.name_key, None) in index:
                keys = [None] if skus.is_scientific_notation(sku) else skus.get_file_keys(sku)
                candidates = {product for key in keys for product in index.get((match.name_key, key), [])[:2]}
                if len(candidates) == 1 and skus.is_damaged_copy(sku, (product := candidates.pop()).sku):
                    self._claim_product(match, product)

    def _match_by_name(self) -> None:
        """Match a row and a product of which at most one has its own SKU."""
        index = self.index_unmatched(lambda product: [get_name_key(product.name)])
        row_counts = Counter(match.name_key for match in self.iter_pending() if not match.row.error)
        for match in self.iter_pending():
            row, candidates = match.row, index.get(match.name_key, [])
            if len(candidates) > 1 and not (row.sku or row.source_id):
                match.conflict = f"{len(candidates)} products have the same name, so this row needs a SKU"
            elif len(candidates) == 1 and row_counts[match.name_key] == (0 if row.error else 1):
                (product,) = candidates
                if (not row.sku or product.has_fallback_sku) and not _has_other_source_id(row, product):
                    self._claim_product(match, product)


def _has_other_source_id(row: ProductRow, product: StoredProduct) -> bool:
    """Return whether both have an identity on the same platform. Equal ones have been matched by then."""
    return bool(row.source_id) and row.source_id.partition("/")[0] == product.source_id.partition("/")[0]


def _is_similar(row: ProductRow, product: StoredProduct) -> bool:
    """Return whether they share their handle, or a word of their names before the options."""
    row_words, product_words = (
        set(re.findall(r"\w{3,}", name.casefold().partition(" - ")[0])) for name in (row.name, product.name)
    )
    return bool(row_words & product_words) or get_handle(row.source_id) == get_handle(product.source_id) != ""
