"""The queue of order updates. It is always consumed, but a step is bound only if a setting needs it."""

from collections.abc import Collection

from argos_site.bus import topology
from argos_site.bus.order_events import OrderStep, OrderUpdated
from notify.mail.buyers import MAILS
from notify.webhooks.sending import WEBHOOK_STEPS

_STEPS_BY_SETTING: dict[str, Collection[str]] = {"EMAIL_URL": list(MAILS), "ARGOS_WEBHOOK_URLS": WEBHOOK_STEPS}


def _build_bindings() -> tuple[topology.Binding, ...]:
    bindings = [
        topology.Binding(topology.ORDER_UPDATES, f"order.{step}", setting_names)
        for step in OrderStep
        if (setting_names := tuple(name for name, steps in _STEPS_BY_SETTING.items() if step in steps))
    ]
    # Unconditional, because stored copies outlive the settings.
    return (*bindings, topology.Binding(topology.ORDER_UPDATES, f"order.{OrderStep.ERASED}"))


ORDER_NOTIFICATIONS = topology.Queue(
    "argos.notify.orders.queue", OrderUpdated, _build_bindings(), purpose="notify: sends mails and webhooks"
)
topology.register_queue(ORDER_NOTIFICATIONS)
