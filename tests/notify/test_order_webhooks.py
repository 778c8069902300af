import threading
from datetime import timedelta

import pytest
from django.utils import timezone

from argos_site.bus.backends.rabbitmq.connection import connect, disconnect
from argos_site.bus.backends.rabbitmq.declarations import Declarer
from argos_site.models import AuditEntry
from argos_site.runtime.event_loop import run_coroutine
from argos_site.runtime.http_client import close_http_session
from notify.checks import check_webhooks
from notify.doctor import check_order_notifications
from notify.models import Incident, OrderNotification
from notify.order_notifications.destinations import run_order_senders
from notify.order_notifications.failures import get_failing_destinations, report_failing_destinations
from notify.order_notifications.queue import ORDER_NOTIFICATIONS
from tests.notify.order_updates import (
    WEBHOOK_SECRET,
    emit_order_update,
    run_verifying_receiver,
    send_due_notifications,
)
from tests.support import servers
from tests.support.shop import SHIPPING_ADDRESS
from tests.support.waiting import wait_until

LIST_URL = "/admin/notify/ordernotification/"


@pytest.fixture
def receiver(settings, event_bus):
    with run_verifying_receiver() as server:
        settings.ARGOS_WEBHOOK_URLS, settings.ARGOS_WEBHOOK_SECRET = [server.url], WEBHOOK_SECRET
        yield server
        run_coroutine(close_http_session())


@pytest.fixture
def advance_and_send(time_machine):
    def advance(**duration):
        time_machine.move_to(timezone.now() + timedelta(**duration))
        send_due_notifications()

    return advance


def run_admin_action(admin_client, action):
    selected_ids = list(OrderNotification.objects.values_list("pk", flat=True))
    admin_client.post(LIST_URL, {"action": action, "_selected_action": selected_ids, "confirmed": 1})


def test_webhook_is_signed_and_has_the_order_as_the_api_returns_it(shop, authorizer, receiver):
    cart = shop.create_cart({shop.add_product(): 2})
    order_id = shop.checkout(cart, email="buyer@example.com", shipping_address=SHIPPING_ADDRESS).json()["order_id"]
    send_due_notifications()
    [event] = receiver.events
    assert list(event) == ["type", "timestamp", "data"]
    assert event["type"] == "order.placed"
    assert event["data"] == shop.get(f"/orders/orders/{order_id}").json()
    assert bytes(OrderNotification.objects.get().event_body) == b""


def test_retries_keep_the_id_and_the_sequence_and_follow_retry_after(receiver, advance_and_send):
    receiver.status, receiver.response_headers = 429, {"Retry-After": "60"}
    for step in ["placed", "shipped", "refunded"]:
        emit_order_update(step)
    emit_order_update("cancelled", order_id=2, placed_at=None)
    send_due_notifications()
    receiver.status = 204
    advance_and_send(seconds=50)
    assert receiver.events == []
    advance_and_send(seconds=11)
    assert [event["type"] for event in receiver.events] == ["order.placed", "order.shipped", "order.refunded"]
    assert receiver.webhook_ids[0] == receiver.webhook_ids[1] != receiver.webhook_ids[2]


def test_batch_is_concurrent_and_a_blocked_endpoint_delays_no_other(receiver, settings):
    barrier, release = threading.Barrier(3, timeout=5), threading.Event()
    with run_verifying_receiver() as blocked_receiver:
        receiver.before_response, blocked_receiver.before_response = barrier.wait, release.wait
        settings.ARGOS_WEBHOOK_URLS = [blocked_receiver.url, receiver.url]
        for order_id in range(3):
            emit_order_update(order_id=order_id)
        with run_order_senders():
            try:
                wait_until(lambda: len(receiver.events) == 3, timeout=8)
                assert blocked_receiver.events == []
            finally:
                release.set()


def test_redirect_is_a_failure(receiver):
    receiver.status, receiver.response_headers = 307, {"Location": receiver.url}
    emit_order_update()
    send_due_notifications()
    assert OrderNotification.objects.get().error == "HTTP 307"


def test_failure_is_visible_without_secrets_and_can_be_retried(receiver, advance_and_send, admin_client, caplog):
    receiver.status = 500
    emit_order_update()
    advance_and_send(hours=25)
    report_failing_destinations()
    notification = OrderNotification.objects.get()
    assert notification.status == "failed"
    assert Incident.objects.get().type == "Order Notifications Failing"
    pages = [admin_client.get(url).text for url in ["/admin/panels/", LIST_URL, f"{LIST_URL}{notification.pk}/change/"]]
    for text in [*pages, str(list(check_order_notifications())), caplog.text]:
        assert "HTTP 500" in text
        assert "hunter2" not in text
        assert "buyer@example.com" not in text

    receiver.status = 204
    run_admin_action(admin_client, "retry_selected")
    send_due_notifications()
    assert len(receiver.events) == 1
    assert get_failing_destinations() == []
    assert AuditEntry.objects.get(action="Retried").performed_by == "admin"


def test_retry_sends_the_webhooks_of_a_corrected_url(receiver, settings, advance_and_send, admin_client):
    emit_order_update()
    settings.ARGOS_WEBHOOK_URLS = [f"{receiver.url}/corrected"]
    advance_and_send(minutes=6)
    report_failing_destinations()
    assert OrderNotification.objects.get().status == "failed"
    run_admin_action(admin_client, "retry_selected")
    send_due_notifications()
    assert len(receiver.events) == 1


def test_discarded_webhook_is_not_sent(receiver, admin_client):
    emit_order_update()
    run_admin_action(admin_client, "discard_selected")
    send_due_notifications()
    assert receiver.events == []


def test_erasure_removes_personal_data_from_unsent_and_late_webhooks(receiver):
    emit_order_update()
    emit_order_update("erased", email="", shipping_address=None)
    emit_order_update("shipped")
    send_due_notifications()
    assert [(event["data"]["email"], event["data"]["shipping_address"]) for event in receiver.events] == [
        (None, None)
    ] * 2


@pytest.mark.parametrize(
    ("url", "secret", "expected_ids"),
    [
        ("https://example.com/hunter2", WEBHOOK_SECRET, []),
        ("https://example.com/hunter2", "", ["notify.E005"]),
        ("https://example.com/hunter2", "whsec_hunter2", ["notify.E005"]),
    ],
)
def test_settings_are_checked(settings, url, secret, expected_ids):
    settings.ARGOS_WEBHOOK_URLS, settings.ARGOS_WEBHOOK_SECRET = [url], secret
    assert [error.id for error in check_webhooks()] == expected_ids
    assert "hunter2" not in str(check_webhooks())


def test_broker_stops_routing_to_the_queue_when_the_settings_are_removed(settings, broker_url):
    def get_first_routed_key(email_url):
        settings.EMAIL_URL = email_url
        connection = connect(broker_url, "tests")
        Declarer(connection).declare_queue(ORDER_NOTIFICATIONS)
        disconnect(connection)
        with servers.open_plain_channel(broker_url) as channel:
            channel.queue_purge(ORDER_NOTIFICATIONS.name)
            for routing_key in ["order.placed", "order.erased"]:
                channel.basic_publish("argos.orders.exchange", routing_key, b"{}")
            return wait_until(lambda: channel.basic_get(ORDER_NOTIFICATIONS.name, auto_ack=True)[0]).routing_key

    assert get_first_routed_key("consolemail://") == "order.placed"
    assert get_first_routed_key("") == "order.erased"
