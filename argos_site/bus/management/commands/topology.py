from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management.base import CommandError

from argos_site.bus.backends.rabbitmq.management import ManagementClient
from argos_site.bus.backends.rabbitmq.routing_check import probe_broker_routes
from argos_site.bus.operations import topology_report
from argos_site.bus.operations.routing_probes import PROBED_QUEUES, PROBES, get_routing_errors, probe_memory_routes
from argos_site.core.environment.urls import parse_base_url
from argos_site.management.arguments import make_argument_type
from argos_site.management.base import TableCommand
from argos_site.server import startup


class Command(TableCommand):
    help = "Show the exchanges, queues and bindings, or verify them by sending test messages."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "action", choices=["show", "verify"], help="verify exits 1 if a message reaches the wrong queues"
        )
        parser.add_argument(
            "--markdown", action="store_true", help="with show, print a Markdown table and a Mermaid diagram"
        )
        parser.add_argument(
            "--management-url",
            type=make_argument_type(parse_base_url),
            metavar="URL",
            help="with verify, also check the live bindings through RabbitMQ's management API at this URL",
        )

    def handle(self, *args: Any, action: str, markdown: bool, management_url: str | None, **options: Any) -> None:
        if action == "verify":
            if errors := self.verify_routing() + (self.verify_live_bindings(management_url) if management_url else []):
                raise CommandError("\n".join(["The topology is wrong.", *errors]))
            self.stdout.write("\nEvery routing key reached the expected queues.")
            self.stdout.write(_describe_checked_scope(management_url))
        elif markdown:
            self.stdout.write(topology_report.render_markdown())
        else:
            self.print_table(topology_report.HEADERS, topology_report.get_binding_rows())

    def verify_routing(self) -> list[str]:
        url, routes = settings.ARGOS_BROKER_URL, list(PROBES)
        observed = (
            probe_broker_routes(url, PROBED_QUEUES, routes) if url else probe_memory_routes(PROBED_QUEUES, routes)
        )
        self.stdout.write(
            f"Sent {len(routes)} keys through {'a temporary copy on RabbitMQ' if url else 'the in-memory bus'}.\n\n"
        )
        tables = (PROBES.values(), observed.values())
        counts = [[name, *(sum(name in queues for queues in table) for table in tables)] for name in PROBED_QUEUES]
        unrouted = ["(no queue)", *(sum(not queues for queues in table) for table in tables)]
        self.print_table(["Queue", "Expected", "Observed"], [*counts, unrouted])
        return get_routing_errors(observed)

    def verify_live_bindings(self, management_url: str) -> list[str]:
        startup.require_broker("--management-url")
        management = ManagementClient(management_url, settings.ARGOS_BROKER_URL)
        live = management.get_queues()
        fields = ["type", "messages_ready", "messages_unacknowledged", "consumers"]
        self.stdout.write("")
        self.print_table(
            ["Live queue", "Type", "Ready", "Unacked", "Consumers"],
            [[name, *(live.get(name, {}).get(field, "-") for field in fields)] for name in PROBED_QUEUES],
        )
        return management.get_binding_errors(PROBED_QUEUES)


def _describe_checked_scope(management_url: str | None) -> str:
    if not settings.ARGOS_BROKER_URL:
        return "Checked: Argos's routing table, in memory. ARGOS_BROKER_URL is not set, so no broker was checked."
    checked = "Checked: Argos's routing table, on a temporary copy"
    if management_url:
        return f"{checked}, and the live bindings of the {len(PROBED_QUEUES)} queues above."
    return f"{checked}. The live queues and bindings were not checked: add --management-url to compare them."
