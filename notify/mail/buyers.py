"""Which mails a buyer gets, and how they are rendered. To add one, add a row to MAILS and a template."""

from decimal import Decimal
from email.utils import parseaddr
from typing import Any, NamedTuple

from django.conf import settings
from django.core.mail import EmailMessage
from django.template import Context, Engine

from argos_site.bus.order_events import EntryStep, EntryUpdated, OrderStep, OrderUpdated
from argos_site.core.currencies import format_amount

MAIL_DESTINATION = "mail"


class BuyerMail(NamedTuple):
    template_name: str  # in notify/order/, with the subject on its first line
    requires_placed_order: bool = True


MAILS: dict[OrderStep | EntryStep, BuyerMail] = {
    OrderStep.PLACED: BuyerMail("confirmation.txt"),
    OrderStep.SHIPPED: BuyerMail("shipping.txt"),
    OrderStep.CANCELLED: BuyerMail("cancellation.txt"),
    # A charge that succeeded too late is refunded without an order, and the buyer sees both on their statement.
    OrderStep.REFUNDED: BuyerMail("refund.txt", requires_placed_order=False),
    EntryStep.NOT_DRAWN: BuyerMail("not_drawn.txt"),
    EntryStep.PAYMENT_FAILED: BuyerMail("draw_payment_failed.txt"),
}


def is_mail_due(event: OrderUpdated) -> bool:
    if not (settings.EMAIL_URL and event.order.email and event.step in MAILS):
        return False
    return event.order.placed_at is not None or not MAILS[event.step].requires_placed_order


def render_mail(event: OrderUpdated | EntryUpdated, *, event_id: str) -> EmailMessage:
    if isinstance(event, EntryUpdated):
        recipient, context = event.email, {"drop_name": event.drop_name}
    else:
        recipient, context = event.order.email, _build_context(event)
    template = Engine.get_default().get_template(f"notify/order/{MAILS[event.step].template_name}")
    subject, _, body = template.render(Context(context, autoescape=False)).strip().partition("\n")
    subject = " ".join(subject.split()).replace("=?", "= ?")  # "=?" would start an RFC 2047 encoded word
    sender_domain = parseaddr(settings.DEFAULT_FROM_EMAIL)[1].rpartition("@")[2]
    # The Message-ID is the same in each attempt, so that a mailbox can drop a duplicate.
    headers = {"Message-ID": f"<{event_id}@{sender_domain}>", "Auto-Submitted": "auto-generated"}
    return EmailMessage(subject, f"{body.strip()}\n", to=[recipient], headers=headers)


def _build_context(event: OrderUpdated) -> dict[str, Any]:
    order = event.order

    def format_money(amount: Decimal) -> str:
        return format_amount(amount, order.currency)

    return {
        "order": order,
        "address": order.shipping_address,
        "tracking": order.tracking,
        "lines": [
            {
                "name": line.name,
                "sku": line.sku,
                "quantity": line.quantity,
                "price": format_money(line.price),
                "total": format_money(line.price * line.quantity),
            }
            for line in order.lines
        ],
        "total": format_money(order.total),
        "refund_amount": format_money(event.refund.amount) if event.refund else "",
    }
