"""Formats the topology as a table and a Mermaid diagram. docs/reference/events.md includes the output."""

from argos_site.bus import topology
from argos_site.bus.events import Event

HEADERS = ["Exchange", "Binding", "Queue", "Consumer"]


def _get_bindings() -> list[tuple[topology.Queue[Event], topology.Binding]]:
    return [(queue, binding) for queue in topology.queues.values() for binding in queue.bindings]


def get_binding_rows() -> list[list[str]]:
    bound = [
        [f"{binding.exchange.name} ({binding.exchange.type})", binding.pattern, queue.name, queue.purpose]
        for queue, binding in _get_bindings()
    ]
    return [*bound, [f"{topology.BROADCAST.name} (fanout)", "-", "one per process", "refreshes bans, rules and keys"]]


def render_markdown() -> str:
    table = [HEADERS, ["---"] * len(HEADERS)]
    table += [[exchange, f"`{pattern}`", queue, purpose] for exchange, pattern, queue, purpose in get_binding_rows()]
    arrows = [
        f'  {binding.exchange.name}{{{{{binding.exchange.name}}}}} -- "{binding.pattern}" --> {queue.name}'
        for queue, binding in _get_bindings()
    ]
    return "\n".join([*(f"| {' | '.join(row)} |" for row in table), "", "```mermaid", "flowchart LR", *arrows, "```"])
