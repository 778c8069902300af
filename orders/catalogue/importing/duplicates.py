"""Rejects the unmatched rows that would probably create a second product with its own stock."""

from collections.abc import Hashable, Iterator

from orders.catalogue.importing import skus
from orders.catalogue.importing.matching import Match, ProductMatcher, StoredProduct, get_handle, get_name_key


def reject_duplicates(matcher: ProductMatcher) -> None:
    _reject_repeated_skus(matcher)
    _reject_copies_of_absent_products(matcher)
    _reject_damaged_copies_of_rows(matcher)


def _reject_repeated_skus(matcher: ProductMatcher) -> None:
    row_numbers = {match.row.sku: match.row.row_number for match in matcher.matches if match.product}
    for match in matcher.iter_pending():
        row = match.row
        if row.sku and not row.error and not skus.is_scientific_notation(row.sku):
            first_row_number = row_numbers.setdefault(row.sku, row.row_number)
            if first_row_number != row.row_number:
                match.conflict = f"it repeats the product in row {first_row_number}"


def _reject_copies_of_absent_products(matcher: ProductMatcher) -> None:
    """A similar product that has its own row is a different product, so only unmatched ones count."""
    index = matcher.index_unmatched(_iter_product_keys)
    for match in matcher.iter_pending():
        if index and (product := next((index[key][0] for key in _iter_row_keys(match) if key in index), None)):
            match.conflict = (
                f"it is a probable duplicate of {product.label}, with a changed or damaged SKU, handle or option. "
                "If that is the same product, give both the same SKU; otherwise add it to the file, or delete it"
            )
        elif skus.is_scientific_notation(match.row.sku):
            match.conflict = f"its SKU {match.row.sku} is probably damaged by a spreadsheet: format the column as text"


def _iter_product_keys(product: StoredProduct) -> Iterator[tuple[str, Hashable]]:
    yield "name", get_name_key(product.name)
    yield from (("sku", key) for key in skus.get_stored_keys(product.sku))
    # A product that was imported before source IDs were stored has the SKU "handle" or "handle/option".
    handle = get_handle(product.source_id) if product.source_id else product.sku.partition("/")[0]
    yield "handle", handle
    if product.has_fallback_sku or not product.source_id:
        yield "handle without SKU", handle


def _iter_row_keys(match: Match) -> Iterator[tuple[str, Hashable]]:
    if match.row.sku:
        yield from (("sku", key) for key in skus.get_file_keys(match.row.sku))
    yield "name", match.name_key
    # Unless both have a SKU, a renamed option cannot be distinguished from a new variant that replaces another.
    if handle := get_handle(match.row.source_id):
        yield "handle without SKU" if match.row.sku else "handle", handle


def _reject_damaged_copies_of_rows(matcher: ProductMatcher) -> None:
    """Reject a new row with the name of another row and a damaged copy of its SKU."""
    pending = [match for match in matcher.iter_pending() if match.row.sku and not match.row.source_id]
    name_keys = {match.name_key for match in pending}
    row_numbers = {
        (match.name_key, key): match.row.row_number
        for match in matcher.matches
        if match.product and match.name_key in name_keys
        for key in skus.get_stored_keys(match.row.sku or match.product.sku)
    }
    for match in pending:
        keys = [(match.name_key, key) for key in skus.get_file_keys(match.row.sku)]
        if row_number := next(filter(None, map(row_numbers.get, keys)), None):
            match.conflict = f"it is a probable duplicate of row {row_number}, with a damaged SKU"
        elif not match.row.error:
            row_numbers |= {(match.name_key, key): match.row.row_number for key in skus.get_stored_keys(match.row.sku)}
