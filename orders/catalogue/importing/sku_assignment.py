"""Chooses the SKU that each row writes, so that SKUs stay unique and undamaged."""

from orders.catalogue.importing import skus
from orders.catalogue.importing.matching import Match, StoredProduct
from orders.catalogue.importing.parser import ProductRow


def assign_skus(matches: list[Match], products: list[StoredProduct]) -> dict[int, str]:
    """Return SKUs by row number. A matched row without one keeps its SKU, and a new row gets a generated one.

    Set the `conflict` of a new row whose SKU belongs to a product that keeps it.
    """
    requests: dict[str, Match] = {}
    for match in matches:
        if _should_write_sku(match.row, match.product):
            requests.setdefault(match.row.sku, match)
    renamed_ids = {match.product.pk for match in requests.values() if match.product}
    sku_owners = [product for product in products if product.pk not in renamed_ids]
    while sku_owners:
        owner = sku_owners.pop()
        if refused_match := requests.pop(owner.sku, None):
            if refused_match.product:
                sku_owners.append(refused_match.product)  # it keeps its SKU, which another row may request
            else:
                refused_match.conflict = f"its SKU belongs to {owner.label}"
    used_skus = {*requests, *(product.sku for product in products), *(match.row.sku for match in matches)}
    fallback_skus = {
        match.row.row_number: match.row.fallback_sku
        for match in matches
        if not (match.product or match.row.sku) and match.row.fallback_sku not in used_skus
    }
    return fallback_skus | {match.row.row_number: sku for sku, match in requests.items()}


def _should_write_sku(row: ProductRow, product: StoredProduct | None) -> bool:
    if not row.sku or product is None:
        return bool(row.sku)
    if row.sku == product.sku or skus.is_scientific_notation(row.sku):
        return False
    is_legacy_sku = not product.source_id and product.sku in row.legacy_skus
    return is_legacy_sku or not skus.is_damaged_copy(row.sku, product.sku)
