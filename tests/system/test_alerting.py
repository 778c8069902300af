import json
import socket
from datetime import UTC, datetime

import pika
import pytest

from tests.support.servers import open_plain_channel
from tests.support.shop import BOT_ADDRESS
from tests.support.waiting import wait_until

pytestmark = pytest.mark.system


def test_5000_critical_alerts_across_a_restart_send_at_most_5_notifications(production, broker_url, mailbox, webhook):
    production.environment |= {
        "EMAIL_URL": mailbox.url,
        "ARGOS_ALERT_EMAILS": "ops@example.com",
        "ARGOS_NOTIFY_URLS": webhook.url,
    }
    shop = production.start_server()
    wait_until(lambda: shop.get_backlog() == 0)
    with open_plain_channel(broker_url) as channel:
        for number in range(5000):
            alert = {"type": "DDoS Attack", "sourceIp": f"198.18.{number >> 8}.{number & 255}", "severity": "CRITICAL"}
            body = json.dumps(alert | {"timeStamp": datetime.now(UTC).isoformat()})
            channel.basic_publish("alert.exchange", "argos.alert.critical", body, pika.BasicProperties(delivery_mode=2))
            if number == 2500:
                wait_until(lambda: webhook.messages)
                production.kill_server()
                production.start_server()
    wait_until(lambda: shop.get_backlog() == 0 and shop.get("/notify/alerts").json()["count"] >= 5000)
    wait_until(lambda: production.evaluate("Delivery.objects.filter(status='pending').count()") == 0, timeout=60)
    assert shop.get("/notify/alerts").json()["count"] == 5000
    assert shop.list_items("/notify/incidents")[0]["alert_count"] == 5000
    assert 1 <= len(mailbox.messages) <= 5
    assert 1 <= len(webhook.messages) <= 5


def test_unresponsive_mail_server_does_not_block_webhooks_sales_or_consumers(embedded, webhook):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        mail_settings = {
            "EMAIL_URL": f"smtp://127.0.0.1:{listener.getsockname()[1]}",
            "ARGOS_ALERT_EMAILS": "ops@example.com",
        }
        shop = embedded.start_server(ARGOS_NOTIFY_URLS=webhook.url, **mail_settings)
        for _ in range(51):
            shop.sell(0, address=BOT_ADDRESS)
        listener.settimeout(30)
        smtp_connection, _ = listener.accept()
        with smtp_connection:
            wait_until(lambda: webhook.messages)
            assert shop.sell(shop.add_product()).status_code == 202
            wait_until(lambda: shop.get_backlog() == 0)
            # Argos still waits for the SMTP greeting. Had it timed out first, recv() would return b"".
            with pytest.raises(BlockingIOError):
                smtp_connection.recv(1, socket.MSG_DONTWAIT)
