"""Describes an import plan, for the admin's preview and for `import_products --dry-run`."""

import hashlib
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from django.contrib.admin.utils import label_for_field

from orders.catalogue.importing.changes import Changes, build_product
from orders.catalogue.importing.parser import ProductRow
from orders.catalogue.importing.plan import ImportPlan
from orders.catalogue.pricing import SALE_FIELDS
from orders.models import Product

DEFAULT_ROW_LIMIT = 50


class PreviewRow(NamedTuple):
    row_number: int
    name: str
    fields: list[str]  # such as "price: 5.00 -> 6.00", or "price: 5.00" for a new product


class Section[Item](NamedTuple):
    rows: list[Item]
    omitted_count: int


@dataclass
class Preview:
    summary: str
    notes: list[str]
    changed: Section[PreviewRow]
    new: Section[PreviewRow]
    skipped: Section[tuple[int, str]]


def build_preview(plan: ImportPlan, *, row_limit: int, skipped_row_limit: int | None = None) -> Preview:
    changed_rows = [
        PreviewRow(change.row.row_number, change.row.name, _describe_changes(change.changes))
        for change in plan.changed[:row_limit]
    ]
    new_rows = [PreviewRow(row.row_number, row.name, _describe_new_product(row)) for row in plan.new[:row_limit]]
    skipped_rows = plan.skipped_rows[:skipped_row_limit]
    column_notes = [f"Ignored columns: {', '.join(map(repr, plan.ignored_columns))}."] if plan.ignored_columns else []
    return Preview(
        plan.summary,
        column_notes + plan.notes,
        Section(changed_rows, len(plan.changed) - len(changed_rows)),
        Section(new_rows, len(plan.new) - len(new_rows)),
        Section(skipped_rows, len(plan.skipped_rows) - len(skipped_rows)),
    )


def compute_plan_digest(plan: ImportPlan) -> str:
    """Hash the plan's changes. The old stock is excluded, or every sale would invalidate a preview."""
    digest = hashlib.sha256()
    for row in plan.new:
        digest.update(repr(row).encode())
    for change in plan.changed:
        values = [(name, None if name == "stock" else old, new) for name, (old, new) in change.changes.items()]
        digest.update(repr((change.product_id, values)).encode())
    return digest.hexdigest()


def _describe_changes(changes: Changes) -> list[str]:
    return [f"{_get_label(name)}: {_format_value(old)} -> {_format_value(new)}" for name, (old, new) in changes.items()]


def _describe_new_product(row: ProductRow) -> list[str]:
    product = build_product(row)
    values: dict[str, object] = {"sku": row.sku} if row.sku else {}
    values["price"] = product.price
    values |= {"stock": product.stock} if product.tracks_stock else {"tracks_stock": False}
    values |= {name: value for name in [*SALE_FIELDS, "max_per_order", "is_draft"] if (value := getattr(product, name))}
    return [f"{_get_label(name)}: {_format_value(value)}" for name, value in values.items()]


def _get_label(field_name: str) -> str:
    return str(label_for_field(field_name, Product))


def _format_value(value: object) -> str:
    match value:
        case None | "":
            return "none"
        case bool():
            return "yes" if value else "no"
        case datetime():
            return f"{value:%Y-%m-%d %H:%M:%S %Z}"
        case str():
            return f'"{value}"'
        case _:
            return str(value)
