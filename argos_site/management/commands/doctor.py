from typing import Any

from django.core.management.base import BaseCommand, CommandError

from argos_site.db.schema import is_sqlite_file_missing
from argos_site.runtime.diagnostics import run_diagnostics


class Command(BaseCommand):
    help = "Check the settings, servers and data, and print a fix for each problem. Exit 1 if there is a fault."
    requires_system_checks = []  # the "Settings" diagnostic runs them

    def handle(self, *args: Any, **options: Any) -> None:
        fault_count = 0
        for title, findings in run_diagnostics():
            if not findings:
                self.stdout.write(f"{self.style.SUCCESS('ok')}     {title}")
            for finding in findings:
                fault_count += finding.is_fault
                label = self.style.ERROR("FAULT") if finding.is_fault else self.style.WARNING("note ")
                self.stdout.write(f"{label}  {title}: {finding.problem}\n       Fix: {finding.fix}")
            if title == "Database" and is_sqlite_file_missing():
                break  # the remaining diagnostics would create the file by connecting
        if fault_count:
            raise CommandError(f"Faults found: {fault_count}.")
