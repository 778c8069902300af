from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from argos_site.bus.operations import dead_letters
from argos_site.core.environment.values import parse_positive_int
from argos_site.management.arguments import make_argument_type
from argos_site.management.base import DatabaseCommand, escape_control_characters


class Command(DatabaseCommand):
    help = "List, show, replay or discard dead letters and unroutable messages."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "action",
            choices=["list", "show", "replay", "discard"],
            help="replay sends a message again; discard deletes it",
        )
        parser.add_argument("ids", nargs="*", metavar="ID", help="the ids that `list` prints")
        parser.add_argument("--queue", metavar="NAME", help="only the dead letters of this queue, or `unroutable`")
        parser.add_argument("--all", action="store_true", help="select every message, instead of giving ids")
        parser.add_argument(
            "--limit",
            type=make_argument_type(parse_positive_int),
            default=100,
            metavar="N",
            help="the number of messages to list per queue (default: 100)",
        )

    def handle(self, *args: Any, action: str, ids: list[str], queue: str | None, **options: Any) -> None:
        queue_names = [queue.removesuffix(".dlq")] if queue else dead_letters.get_queue_names()
        if action == "list":
            self.list_entries(queue_names, options["limit"])
            return
        if bool(ids) == options["all"]:
            raise CommandError("Give the ids that `dead_letters list` prints, or --all.")
        selected_ids = set(ids) or None
        if action == "show":
            count = sum(self.show_entries(queue_name, selected_ids) for queue_name in queue_names)
        else:
            use_case = dead_letters.replay_dead_letters if action == "replay" else dead_letters.discard_dead_letters
            count = sum(use_case(queue_name, selected_ids) for queue_name in queue_names)
            self.stdout.write(f"{action.capitalize()}ed: {count}")
        if selected_ids and count < len(selected_ids):
            raise CommandError(f"{len(selected_ids) - count} of the given ids match no dead letter.")

    def show_entries(self, queue_name: str, ids: set[str] | None) -> int:
        entries = dead_letters.list_dead_letters(queue_name, ids=ids)
        for entry in entries:
            for name in ("id", "queue_name", "route", "failed_at", "reason"):
                self.stdout.write(f"{name + ':':<12}{escape_control_characters(str(getattr(entry, name)))}")
            self.stdout.write(f"\n{escape_control_characters(entry.text)}\n\n")
        return len(entries)

    def list_entries(self, queue_names: list[str], limit: int) -> None:
        entries = [
            entry for queue_name in queue_names for entry in dead_letters.list_dead_letters(queue_name, limit=limit)
        ]
        self.print_table(
            ["ID", "QUEUE", "FAILED", "ROUTE", "REASON"],
            [(entry.id, entry.queue_name, entry.failed_at, entry.route, entry.reason[:200]) for entry in entries],
        )
