"""Each stored order becomes an order with one payment, and with a refund if it had one."""

import json
import uuid
from typing import Any

from django.db import migrations

INSERT_PAYMENTS = """
INSERT INTO orders_payment (order_id, key, status, amount, currency, card_fingerprint, card_last_four, created_at, settled_by)
SELECT id, payment_key,
       CASE WHEN status = 'authorising' THEN 'pending'
            WHEN status IN ('placed', 'shipped', 'cancelled') THEN 'approved'
            WHEN refund != 'none' THEN 'approved_late'
            ELSE status END,
       total, currency, card_fingerprint, card_last_four, created_at, settled_by
FROM orders_order ORDER BY id
"""
INSERT_REFUNDS = """
INSERT INTO orders_refund (order_id, payment_id, status, amount, reason, created_at)
SELECT o.id, p.id, o.refund, o.total, '', COALESCE(o.placed_at, o.created_at)
FROM orders_order o JOIN orders_payment p ON p.order_id = o.id WHERE o.refund != 'none' ORDER BY o.id
"""
# Checkout now records this step itself, so the messages that are still queued will not.
INSERT_PLACED_STEPS = """
INSERT INTO orders_orderevent (order_id, cart_id, is_local, step, occurred_at, performed_by)
SELECT id, cart_id, true, 'placed', placed_at, settled_by FROM orders_order o
WHERE placed_at IS NOT NULL
  AND NOT EXISTS (SELECT 1 FROM orders_orderevent e WHERE e.order_id = o.id AND e.is_local AND e.step = 'placed')
"""
SET_SHOWN_PRICES = """
UPDATE orders_cartline SET shown_price = p.price FROM orders_product p WHERE p.id = orders_cartline.product_id
"""


def add_order_updates_to_outbox(apps: Any, schema_editor: Any) -> None:
    """The signed `model.order.created` event is now made from `OrderUpdated`, which unsent orders lack."""
    outbox = apps.get_model("bus", "OutboxMessage").objects.using(schema_editor.connection.alias)
    orders = apps.get_model("orders", "Order").objects.using(schema_editor.connection.alias)
    for message in list(outbox.filter(exchange="order.exchange", routing_key__endswith=".placed")):
        if order := orders.filter(pk=json.loads(bytes(message.body))["orderId"]).exclude(placed_at=None).first():
            snapshot = {
                **{
                    name: getattr(order, name)
                    for name in ("customer_id", "total", "currency", "country", "created_at", "placed_at")
                },
                "order_id": order.pk,
                "status": "placed",
                "lines": list(order.lines.order_by("pk").values("product_id", "name", "price", "quantity")),
                "payments": list(order.payments.values("key", "status", "amount", "card_last_four")),
                "refunds": [],
            }
            event = {
                "step": "placed",
                "occurred_at": order.placed_at,
                "performed_by": order.settled_by,
                "order": snapshot,
            }
            outbox.create(
                message_id=uuid.uuid4().hex,
                exchange="argos.orders.exchange",
                routing_key="order.placed",
                body=json.dumps(event, default=str).encode(),
                headers=message.headers,
                created_at=message.created_at,
            )


class Migration(migrations.Migration):
    dependencies = [("orders", "0002_payments_and_refunds"), ("bus", "0002_rename_models")]

    operations = [
        migrations.RunSQL([INSERT_PAYMENTS, INSERT_REFUNDS, INSERT_PLACED_STEPS, SET_SHOWN_PRICES]),
        migrations.RunPython(add_order_updates_to_outbox),
    ]
