from datetime import timedelta
from decimal import Decimal

import pytest
from django.utils import timezone

from argos_site.bus.order_events import LineSnapshot, RefundSnapshot, Tracking
from argos_site.core.environment.mail import parse_mailer
from notify.models import OrderNotification
from notify.order_notifications.failures import get_failing_destinations
from notify.order_notifications.retention import delete_expired_notifications
from tests.notify.order_updates import emit_order_update, send_due_notifications
from tests.support.shop import SHIPPING_ADDRESS

pytestmark = pytest.mark.usefixtures("event_bus")


@pytest.fixture
def override_template(settings, tmp_path):
    def write_template(text):
        (tmp_path / "notify/order").mkdir(parents=True)
        (tmp_path / "notify/order/confirmation.txt").write_text(text)
        settings.TEMPLATES = [settings.TEMPLATES[0] | {"DIRS": [tmp_path]}]

    return write_template


def get_statuses():
    return list(OrderNotification.objects.order_by("pk").values_list("status", flat=True))


def test_checkout_sends_one_confirmation_even_if_its_event_is_redelivered(shop, authorizer, mailbox, event_bus):
    cart = shop.create_cart({shop.add_product(name="Tom & Jerry's <mug>"): 2})
    order_id = shop.checkout(cart, email="buyer@example.com", shipping_address=SHIPPING_ADDRESS).json()["order_id"]
    event_bus.publish([message for message in event_bus.published if message.routing_key == "order.placed"])
    event_bus.drain()
    assert mailbox.messages == []
    send_due_notifications()
    [message] = mailbox.messages
    assert message["To"] == "buyer@example.com"
    assert message["Subject"] == f"Your order {order_id} is confirmed"
    assert "2 x Tom & Jerry's <mug>: 19.98 USD" in message.get_content()
    assert "Köln" in message.get_content()
    assert bytes(OrderNotification.objects.get().event_body) == b""


def test_each_step_has_its_mail(mailbox):
    refunds = [RefundSnapshot(1, "made", Decimal("100.00")), RefundSnapshot(2, "made", Decimal("1500.00"))]
    emit_order_update("shipped", tracking=Tracking("DHL", "JD01", "https://example.com/?a=1&b=2"))
    emit_order_update("cancelled")
    emit_order_update("refunded", currency="JPY", refunds=refunds, refund=refunds[1])
    send_due_notifications()
    assert [message["Subject"] for message in mailbox.messages] == [
        "Your order 1 has shipped",
        "Your order 1 is cancelled",
        "Your refund of 1,500 JPY",
    ]
    assert "Track it at: https://example.com/?a=1&b=2" in mailbox.messages[0].get_content()


def test_unplaced_order_gets_only_a_refund_mail(mailbox):
    for step in ["declined", "cancelled", "refund_due", "refunded"]:
        emit_order_update(step, placed_at=None, refund=RefundSnapshot(1, "made", Decimal(5)))
    emit_order_update(order_id=2, email="")
    send_due_notifications()
    [message] = mailbox.messages
    assert "We could not complete your order 1" in message.get_content()


@pytest.mark.parametrize("name", ["a\rBcc: b@example.com", "=?utf-8?q?a=0ABcc:_b@example.com?=", "{{ order.email }}"])
def test_text_in_an_overridden_subject_stays_text(mailbox, override_template, name):
    override_template("Thanks for {{ lines.0.name }}\nBody")
    emit_order_update(lines=[LineSnapshot(1, name, Decimal(1), 1)])
    send_due_notifications()
    [message] = mailbox.messages
    assert message["Subject"].replace(" ", "") == f"Thanksfor{''.join(name.split())}"
    assert message["Bcc"] is None


def test_broken_template_blocks_no_other_mail(mailbox, override_template):
    override_template("{% invalid %}")
    emit_order_update()
    emit_order_update("shipped", order_id=2)
    send_due_notifications()
    assert get_statuses() == ["pending", "sent"]
    assert "TemplateSyntaxError" in OrderNotification.objects.get(order_id=1).error


@pytest.mark.parametrize(
    ("reply", "expected_status", "is_reported"),
    [
        ("550 5.1.1 <refused@example.com> is unknown", "refused", False),
        ("452 4.2.2 <refused@example.com> is full", "pending", False),
        ("550 5.7.1 <refused@example.com> Relaying denied", "pending", True),
    ],
)
def test_refused_recipient_delays_no_other(mailbox, caplog, time_machine, reply, expected_status, is_reported):
    caplog.set_level("WARNING", logger="mail.log")  # the mail server's own log
    caplog.set_level("INFO")
    mailbox.replies_by_recipient["refused@example.com"] = reply
    for order_id, name in enumerate(["refused", "second", "third"]):
        emit_order_update(order_id=order_id, email=f"{name}@example.com")
    send_due_notifications()
    assert get_statuses() == [expected_status, "sent", "sent"]
    assert len(mailbox.peers) == 1
    assert "example.com" not in caplog.text + OrderNotification.objects.get(order_id=0).error
    time_machine.move_to(timezone.now() + timedelta(minutes=6))
    assert bool(get_failing_destinations()) == is_reported


def test_mail_is_sent_after_a_server_outage(mailbox, settings, time_machine):
    settings.MAILERS = {"default": parse_mailer(mailbox.url.replace("smtp:", "smtp+tls:"))}  # it has no STARTTLS
    emit_order_update()
    send_due_notifications()
    assert OrderNotification.objects.get().error == "SMTPNotSupportedError"
    settings.MAILERS = {"default": parse_mailer(mailbox.url)}
    time_machine.move_to(timezone.now() + timedelta(seconds=3))
    send_due_notifications()
    assert len(mailbox.messages) == 1


def test_mails_past_the_batch_deadline_are_released(mailbox, monkeypatch):
    monkeypatch.setattr("notify.mail.sending.MAX_BATCH_SECONDS", 0)
    emit_order_update(order_id=1)
    emit_order_update(order_id=2)
    send_due_notifications()
    assert len(mailbox.peers) == 2
    assert list(OrderNotification.objects.values_list("status", "attempt_count")) == [("sent", 1), ("sent", 1)]


def test_erasure_discards_unsent_mails_and_late_updates(mailbox):
    emit_order_update()
    emit_order_update("erased", email="", shipping_address=None)
    emit_order_update("shipped")
    send_due_notifications()
    assert mailbox.messages == []
    assert bytes(OrderNotification.objects.get().event_body) == b""


def test_unsent_mail_is_deleted_after_seven_days(mailbox, time_machine):
    emit_order_update(order_id=1)
    time_machine.move_to(timezone.now() + timedelta(days=7, seconds=1))
    emit_order_update(order_id=2)
    delete_expired_notifications()
    assert OrderNotification.objects.get().order_id == 2
