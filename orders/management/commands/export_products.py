from typing import Any

from argos_site.management.base import DatabaseCommand
from orders.catalogue.export import export_products


class Command(DatabaseCommand):
    help = "Print the catalogue as CSV that import_products reads."

    def handle(self, *args: Any, **options: Any) -> None:
        self.print_export(export_products())
