import json
import re
import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from itertools import batched
from typing import Any

from django.conf import settings
from django.core.management.base import CommandError
from rich.progress import Progress

from argos_site.caches.table_cache import refresh_caches
from argos_site.core.addresses import build_network_set
from argos_site.core.errors import InvalidInputError
from argos_site.db.schema import has_schema
from argos_site.management.base import TableCommand
from argos_site.management.progress import make_progress_bar
from sentinel.bans.cache import ban_cache
from sentinel.replay.access_log import AccessLog, Request
from sentinel.replay.clients import ClientResolver
from sentinel.replay.nginx_format import compile_log_format
from sentinel.replay.simulator import RuleSimulator, SimulatedAction
from sentinel.replay.sorting import sort_by_time
from sentinel.replay.standard_formats import parse_standard_line
from sentinel.rules.cache import rule_cache
from sentinel.rules.definitions import Action, Mode, Rule

REQUESTS_PER_PROGRESS_UPDATE = 1000


class Command(TableCommand):
    help = "Report which clients in an nginx, Apache, Caddy or AWS ALB log the rules would have limited or banned."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "files",
            nargs="*",
            default=["-"],
            metavar="FILE",
            help="an access log, plain or compressed with gzip, bzip2, xz or zstd (default: -, standard input)",
        )
        parser.add_argument("--json", action="store_true", dest="as_json", help="print the report as JSON")
        parser.add_argument("--log-format", metavar="FORMAT", help="an nginx log_format, as written in nginx.conf")
        parser.add_argument(
            "--threshold",
            action="append",
            default=[],
            metavar="RULE=N[/SECONDS]",
            help="override a rule's threshold and window for this run, such as request_rate=100/10 (repeatable)",
        )

    def handle(
        self, *args: Any, files: list[str], as_json: bool, log_format: str | None, threshold: list[str], **options: Any
    ) -> None:
        simulator, resolver = _build_simulator(threshold), ClientResolver(settings.ARGOS_TRUSTED_PROXIES)
        try:
            parse_line = parse_standard_line if log_format is None else compile_log_format(log_format)
            logs = {path: AccessLog("standard input" if path == "-" else path, parse_line, resolver) for path in files}
            _replay_logs(logs, simulator)
            self._print_report(list(logs.values()), simulator, resolver.format_warnings(), as_json)
            for log in logs.values():
                log.require_mostly_readable()
        except (InvalidInputError, OSError) as error:
            raise CommandError(error) from None

    def _print_report(
        self, logs: list[AccessLog], simulator: RuleSimulator, warnings: list[str], as_json: bool
    ) -> None:
        line_count, unreadable_count = sum(log.line_count for log in logs), sum(log.unreadable_count for log in logs)
        actions_by_name = {"bans": list(map(_serialize_action, simulator.bans))}
        for name, action in [("limited", Action.THROTTLE), ("alerts", Action.ALERT)]:
            results = simulator.non_ban_actions.values()
            actions_by_name[name] = [_serialize_action(result) for result in results if result.action == action]
        if as_json:
            counts = {"lines": line_count, "unreadable": unreadable_count, "refused": simulator.refused_count}
            self.stdout.write(json.dumps({**counts, **actions_by_name, "warnings": warnings}))
        else:
            self.stdout.write(
                f"{line_count} lines, {unreadable_count} unreadable. "
                f"{simulator.refused_count} requests would have been refused."
            )
            if rows := [list(result.values()) for results in actions_by_name.values() for result in results]:
                self.print_table(["TARGET", "RULE", "ACTION", "AT", "TIMES"], rows)
            else:
                self.stdout.write("Nobody would have been limited or banned.")
        for warning in warnings:
            self.stderr.write(warning, self.style.WARNING)
        for log in logs:
            if 0 < log.unreadable_count <= log.request_count:
                location = f"The first unreadable line of {log.name} is line {log.first_unreadable_line_number}"
                self.stderr.write(f"{location}: {log.first_unreadable_line}", self.style.WARNING)


def _build_simulator(threshold_options: list[str]) -> RuleSimulator:
    if has_schema():
        refresh_caches()
    allowlist = build_network_set(target for target, _ in ban_cache.allowlist) if ban_cache.allowlist else None
    return RuleSimulator(rule_cache.rules | dict(map(_parse_threshold_option, threshold_options)), allowlist)


def _parse_threshold_option(text: str) -> tuple[str, Rule]:
    match = re.fullmatch(r"(\w+)=([1-9][0-9]*)(?:/([1-9][0-9]*)s?)?", text)
    if not match or match[1] not in rule_cache.rules:
        raise CommandError(f"--threshold takes RULE=N or RULE=N/SECONDS. The rules are {', '.join(rule_cache.rules)}.")
    rule = rule_cache.rules[match[1]]
    return rule.name, replace(rule, threshold=int(match[2]), window=int(match[3] or rule.window), mode=Mode.ENFORCING)


def _replay_logs(logs_by_path: dict[str, AccessLog], simulator: RuleSimulator) -> None:
    with make_progress_bar() as progress:
        task = None
        requests = sort_by_time(_read_requests(logs_by_path, progress))
        for batch in batched(requests, REQUESTS_PER_PROGRESS_UPDATE, strict=False):
            if task is None:  # the total is known only after sorting has read every log
                task = progress.add_task("Replaying", total=sum(log.request_count for log in logs_by_path.values()))
            for request in batch:
                simulator.replay_log_line(*request)
            progress.advance(task, len(batch))


def _read_requests(logs_by_path: dict[str, AccessLog], progress: Progress) -> Iterator[Request]:
    """Open one file at a time, because a load balancer writes thousands."""
    task = progress.add_task("Reading", total=None)
    for path, log in logs_by_path.items():
        progress.reset(task)
        with sys.stdin.buffer if path == "-" else progress.open(path, "rb", task_id=task) as file:
            yield from log.read_requests(file)


def _serialize_action(result: SimulatedAction) -> dict[str, Any]:
    return vars(result) | {"at": datetime.fromtimestamp(result.at, UTC).isoformat()}
