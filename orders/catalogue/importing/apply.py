"""Applies an import plan in short transactions, so that sales continue during an import."""

import time
from collections.abc import Callable, Iterator, Sequence
from itertools import batched

from django.db import transaction
from django.db.models import TextField, Value
from django.db.models.functions import Cast, Concat

from argos_site.audit import record_action
from argos_site.core.errors import ConflictError
from argos_site.db.bulk import yield_write_lock
from argos_site.db.locks import acquire_process_lock
from orders.catalogue.importing.changes import ProductChange, build_product
from orders.catalogue.importing.parser import ParsedCatalogue
from orders.catalogue.importing.plan import ImportPlan, plan_import
from orders.catalogue.importing.preview import compute_plan_digest
from orders.catalogue.products import insert_products, update_locked_products
from orders.models import Product
from orders.models.products import generate_sku
from orders.stock.ledger import lock_products

BATCH_SIZE = 500  # products per transaction; a sale on SQLite waits for the current one
MAX_AUDITED_PRODUCTS = 100


class PlanChangedError(ConflictError):
    def __init__(self, plan: ImportPlan) -> None:
        super().__init__("Products have changed since the preview, so nothing was imported. Check this new preview.")
        self.plan = plan


def import_catalogue(
    catalogue: ParsedCatalogue,
    *,
    set_stock: bool,
    performed_by: str,
    include_drafts: bool = False,
    expected_digest: str | None = None,
    on_progress: Callable[[int, int], object] = lambda completed, total: None,
) -> ImportPlan:
    """Create and update products. It is idempotent, so an interrupted import can be run again.

    With `expected_digest`, from `compute_plan_digest`, it changes nothing unless the plan still has that digest.
    """
    with acquire_process_lock("import", wait=False) as is_acquired:
        if not is_acquired:
            raise ConflictError("Another import is running. Try again when it has finished.")
        plan = plan_import(catalogue, set_stock=set_stock, include_drafts=include_drafts)
        if expected_digest is not None and compute_plan_digest(plan) != expected_digest:
            raise PlanChangedError(plan)
        _record_import(plan)
        completed, total = 0, len(plan.changed) + len(plan.new)
        batch_started_at = time.monotonic()
        for product_count in _write_batches(plan, performed_by):
            completed += product_count
            on_progress(completed, total)
            if completed < total:
                yield_write_lock(held_seconds=time.monotonic() - batch_started_at)
            batch_started_at = time.monotonic()
    return plan


def _record_import(plan: ImportPlan) -> None:
    """Called before the first batch, so that an interrupted import is in the history too."""
    old: dict[str, object] = {}
    new: dict[str, object] = {"plan": plan.summary, "set_stock": plan.set_stock}
    for change in plan.changed[:MAX_AUDITED_PRODUCTS]:
        for name, values in change.changes.items():
            key = f"product {change.product_id} {name}"
            old[key], new[key] = values
    record_action("Started an import", Product, old=old, new=new)


def _write_batches(plan: ImportPlan, performed_by: str) -> Iterator[int]:
    """Yield each batch's size after its commit. Updates come first, because one can free a SKU for a new product."""
    sku_transfers, other_changes = plan.split_sku_transfers()
    if sku_transfers:
        _transfer_skus(sku_transfers, performed_by)
        yield len(sku_transfers)
    for changes in batched(other_changes, BATCH_SIZE, strict=False):
        _update_batch(changes, performed_by)
        yield len(changes)
    for rows in batched(plan.new, BATCH_SIZE, strict=False):
        products = [build_product(row) for row in rows]
        insert_products(products, reason="Opening stock, by import", performed_by=performed_by)
        yield len(products)


@transaction.atomic
def _transfer_skus(changes: Sequence[ProductChange], performed_by: str) -> None:
    """Databases check uniqueness row by row, so a swap needs temporary SKUs. One transaction hides them."""
    product_ids = list(lock_products(change.product_id for change in changes))
    temporary_sku = Concat(Value(f"{generate_sku()}-"), Cast("pk", TextField()), output_field=TextField())
    Product.objects.filter(pk__in_integers=product_ids).update(sku=temporary_sku)
    _update_batch(changes, performed_by)


@transaction.atomic
def _update_batch(changes: Sequence[ProductChange], performed_by: str) -> None:
    values = {change.product_id: change.get_values() for change in changes}
    updates = {product: values[product.pk] for product in lock_products(values).values()}
    update_locked_products(updates, reason="Stock was set by import", performed_by=performed_by)
