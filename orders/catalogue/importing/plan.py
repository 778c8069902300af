"""Computes the changes that a catalogue file would make."""

from collections import defaultdict
from dataclasses import dataclass, field

from argos_site.core.errors import InvalidInputError
from orders.catalogue.importing.changes import ProductChange, compute_changes
from orders.catalogue.importing.duplicates import reject_duplicates
from orders.catalogue.importing.formats.argos import ARGOS
from orders.catalogue.importing.matching import ProductMatcher, StoredProduct, get_handle, load_products
from orders.catalogue.importing.parser import ParsedCatalogue, ProductRow
from orders.catalogue.importing.sku_assignment import assign_skus

MAX_ROW_NUMBERS_PER_NOTE = 5


@dataclass
class ImportPlan:
    format: str
    set_stock: bool
    ignored_columns: list[str]
    notes: list[str]
    new: list[ProductRow] = field(default_factory=list)
    changed: list[ProductChange] = field(default_factory=list)
    skipped_rows: list[tuple[int, str]] = field(default_factory=list)
    unchanged_count: int = 0

    @property
    def summary(self) -> str:
        counts = f"{len(self.new)} new, {len(self.changed)} changed, {self.unchanged_count} unchanged"
        return f"{self.format} file: {counts}, {len(self.skipped_rows)} skipped."

    def split_sku_transfers(self) -> tuple[list[ProductChange], list[ProductChange]]:
        """Return the changes that move a SKU between stored products, and the other changes."""
        sku_pairs = [change.changes["sku"] for change in self.changed if "sku" in change.changes]
        transferred_skus = {old for old, _ in sku_pairs} & {new for _, new in sku_pairs}
        transfers, others = list[ProductChange](), list[ProductChange]()
        for change in self.changed:
            (others if transferred_skus.isdisjoint(change.changes.get("sku", ())) else transfers).append(change)
        return transfers, others


def plan_import(catalogue: ParsedCatalogue, *, set_stock: bool, include_drafts: bool = False) -> ImportPlan:
    if set_stock and not catalogue.has_stock_column:
        ignored = f" Ignored columns: {', '.join(map(repr, catalogue.ignored_columns[:20]))}."
        raise InvalidInputError(
            "The stock cannot be set, because no stock column was found. Name the column stock."
            + (ignored if catalogue.ignored_columns else "")
        )
    return _Planner(catalogue, set_stock, include_drafts).build_plan()


class _Planner:
    def __init__(self, catalogue: ParsedCatalogue, set_stock: bool, include_drafts: bool) -> None:
        self._plan = ImportPlan(catalogue.format, set_stock, catalogue.ignored_columns, list(catalogue.notes))
        self._is_shop_export = catalogue.format != ARGOS.name
        self._skips_new_drafts = self._is_shop_export and not include_drafts
        self._products = load_products()
        self._matcher = ProductMatcher([*catalogue.product_rows, *catalogue.invalid_rows], self._products)
        self._row_numbers_by_note = defaultdict[str, list[int]](list)

    def build_plan(self) -> ImportPlan:
        plan, matches = self._plan, self._matcher.matches
        self._matcher.match_rows()
        reject_duplicates(self._matcher)
        for match in self._matcher.iter_pending():
            if match.row.is_published is False and self._skips_new_drafts:
                match.conflict = "it is not published"
        valid_matches = [match for match in matches if not (match.row.error or match.conflict)]
        assigned_skus = assign_skus(valid_matches, self._products)
        for match in matches:
            row, sku = match.row, assigned_skus.get(match.row.row_number, "")
            if row.error or match.conflict:
                self._skip_row(row, match.product, row.error or match.conflict)
            elif match.product:
                self._update_product(row, match.product, sku or match.product.sku)
            else:
                self._create_product(row, sku)
        self._unpublish_absent_variants()
        plan.skipped_rows.sort()
        plan.notes += [_format_note(note, row_numbers) for note, row_numbers in self._row_numbers_by_note.items()]
        if not plan.set_stock and any(match.product for match in valid_matches):
            plan.notes.append("Existing products keep their stock, unless their stock tracking changes.")
        return plan

    def _skip_row(self, row: ProductRow, product: StoredProduct | None, reason: str) -> None:
        self._plan.skipped_rows.append((row.row_number, reason))
        if product and row.is_published is False:
            self._unpublish_product(row, product)

    def _create_product(self, row: ProductRow, sku: str) -> None:
        self._plan.new.append(row._replace(sku=sku))
        if row.tracks_stock is False:
            self._add_note(row, "New products whose stock is not tracked never sell out")
        elif row.stock is None:
            self._add_note(row, "New products with no stock quantity start sold out")
        if row.is_published is False:
            self._add_note(row, "New products that are not published become drafts")

    def _update_product(self, row: ProductRow, product: StoredProduct, sku: str) -> None:
        if row.sku and row.sku != sku:
            self._add_note(row, "Products keep their SKU, because the row's SKU is probably damaged or is in use")
        row = row._replace(sku=sku)
        changes = compute_changes(row, product, set_stock=self._plan.set_stock, is_shop_export=self._is_shop_export)
        if changes:
            self._plan.changed.append(ProductChange(product.pk, row, changes))
        else:
            self._plan.unchanged_count += 1
        if row.is_published is False and not product.is_draft:
            self._add_note(row, "Products that are not published go off sale")
        if row.is_published and product.is_draft and not product.is_drafted_by_import:
            self._add_note(row, "Drafts that staff made stay drafts until staff publish them")
        if row.tracks_stock is False and product.tracks_stock and "tracks_stock" not in changes:
            self._add_note(row, "Products that the file does not track stay tracked, unless the import sets stock")
        if product.sale_price and not row.sale:
            self._add_note(row, "Products keep their sale price, because the file has no sale price column")

    def _unpublish_absent_variants(self) -> None:
        """Shopify unpublishes a whole handle, including the variants that it has since renamed or deleted."""
        rows = {get_handle(match.row.source_id): match.row for match in self._matcher.matches}
        for product in self._matcher.unmatched_products.values():
            if (handle := get_handle(product.source_id)) and (row := rows.get(handle)) and row.is_published is False:
                self._unpublish_product(row, product)

    def _unpublish_product(self, row: ProductRow, product: StoredProduct) -> None:
        if not product.is_draft:
            row = row._replace(sku=product.sku, name=product.name)
            self._plan.changed.append(ProductChange(product.pk, row, {"is_draft": (False, True)}))
            self._add_note(row, "Products that are not published go off sale")

    def _add_note(self, row: ProductRow, note: str) -> None:
        self._row_numbers_by_note[note].append(row.row_number)


def _format_note(note: str, row_numbers: list[int]) -> str:
    examples = ", ".join(map(str, sorted(row_numbers)[:MAX_ROW_NUMBERS_PER_NOTE]))
    suffix = " and more" if len(row_numbers) > MAX_ROW_NUMBERS_PER_NOTE else ""
    return f"{note}: {len(row_numbers)} ({'rows' if len(row_numbers) > 1 else 'row'} {examples}{suffix})."
