from argparse import ArgumentParser
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from django.conf import settings
from django.core.management.base import CommandError

from argos_site.core.datetimes import parse_time_zone
from argos_site.management.arguments import make_argument_type
from argos_site.management.base import DatabaseCommand, escape_control_characters, get_operator_name
from argos_site.management.progress import show_progress
from orders.catalogue.importing.apply import import_catalogue
from orders.catalogue.importing.parser import parse_catalogue
from orders.catalogue.importing.plan import plan_import
from orders.catalogue.importing.preview import DEFAULT_ROW_LIMIT, Preview, build_preview


class Command(DatabaseCommand):
    help = "Import an Argos, Shopify or WooCommerce CSV file or workbook. Repeating an import creates no duplicates."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, help="the CSV file or workbook")
        parser.add_argument("--dry-run", action="store_true", help="print a preview without changing anything")
        parser.add_argument("--set-stock", action="store_true", help="overwrite the stock of existing products too")
        parser.add_argument("--drafts", action="store_true", help="create unpublished products as drafts")
        parser.add_argument(
            "--time-zone",
            type=make_argument_type(parse_time_zone),
            metavar="ZONE",
            help="the time zone of the file's sale dates, such as Europe/Berlin (default: ARGOS_EVENT_TIME_ZONE)",
        )
        parser.add_argument(
            "--encoding", default="utf-8", help="the encoding of a CSV file, such as cp1252 (default: utf-8)"
        )

    def may_create_database(self, options: dict[str, Any]) -> bool:
        return not options["dry_run"] and Path(options["file"]).exists()

    def handle(
        self,
        *args: Any,
        file: Path,
        dry_run: bool,
        set_stock: bool,
        drafts: bool,
        time_zone: ZoneInfo | None,
        encoding: str,
        **options: Any,
    ) -> None:
        with show_progress("Reading the file") as update_progress:
            catalogue = parse_catalogue(_read_file(file), encoding, time_zone=time_zone)
            update_progress(f"Comparing {len(catalogue.product_rows):,} rows with the catalogue", 0, 0)
            if dry_run:
                plan = plan_import(catalogue, set_stock=set_stock, include_drafts=drafts)
            else:
                plan = import_catalogue(
                    catalogue,
                    set_stock=set_stock,
                    include_drafts=drafts,
                    performed_by=get_operator_name(),
                    on_progress=lambda completed, total: update_progress("Saving products", completed, total),
                )
        self.configure_stdout(errors="backslashreplace")  # a name may not be encodable in the locale
        preview = build_preview(plan, row_limit=DEFAULT_ROW_LIMIT)
        if dry_run:
            self._print_changes(preview)
        for row_number, reason in preview.skipped.rows:
            self._print_line(f"Row {row_number} is skipped: {reason}.")
        for note in preview.notes:
            self._print_line(note)
        self._print_line(f"{preview.summary}{' Nothing was changed: this was a dry run.' if dry_run else ''}")
        if plan.skipped_rows and not (plan.new or plan.changed or plan.unchanged_count):
            raise CommandError("No row could be imported.")

    def _print_changes(self, preview: Preview) -> None:
        for status, section in [("changed", preview.changed), ("new", preview.new)]:
            for row in section.rows:
                self._print_line(f"Row {row.row_number}, {status}: {row.name} ({'; '.join(row.fields)})")
            if section.omitted_count:
                self._print_line(f"{status.capitalize()} rows that are not shown: {section.omitted_count:,}.")

    def _print_line(self, text: str) -> None:
        self.stdout.write(escape_control_characters(text))


def _read_file(path: Path) -> bytes:
    try:
        with path.open("rb") as stream:
            return stream.read(settings.ARGOS_MAX_UPLOAD_BYTES + 1)
    except OSError as error:
        raise CommandError(f"Cannot read {path}: {error.strerror}.") from None
