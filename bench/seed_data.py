"""Inserts a synthetic history into a new installation, for bench.sizes. It runs inside `argos shell`.

Each table is filled by one INSERT ... SELECT, whose SQL expressions use the row number `n`, from 1.
"""

import json
from datetime import timedelta

import msgspec
from django.db import connection, transaction
from django.utils import timezone

from argos_site.bus import topology
from argos_site.bus.backends.registry import get_bus
from argos_site.bus.events import ProductSold, to_wire_time
from argos_site.bus.messages import Message
from argos_site.bus.models import HandledMessage, OutboxMessage
from argos_site.bus.order_events import ShippingAddress
from argos_site.bus.outbox import build_message
from argos_site.models import ApiKey, AuditEntry
from notify.models import Alert, Channel, Delivery, Incident, OrderNotification, Silence
from orders import models as orders
from sentinel.bans.cache import ban_cache
from sentinel.models import AllowedAddress, Ban, Detection
from tests.support.shop import SHIPPING_ADDRESS
from warehouse.models import CatalogueItem, OrderDetails, ProductTotal, Shipment

HISTORY_SECONDS = 20 * 86_400  # within the retentions, so that no job deletes rows during a run
SOLD_PRODUCT_COUNT = 1000

STORED_ADDRESS = msgspec.to_builtins(ShippingAddress(**SHIPPING_ADDRESS))
ADDRESS = "'198.' || (18 + n / 65536 % 2) || '.' || (n / 256 % 256) || '.' || (n % 256)"
EMAIL = "'buyer' || n || '@example.com'"
FINGERPRINT = "(1000000000000000 + n) || '0123456789abcdef'"
PRODUCT_ID = f"1 + n % {SOLD_PRODUCT_COUNT}"
# An order's status follows from the last digits of its id.
IS_UNKNOWN, IS_DECLINED, IS_WAITING, IS_REFUNDED = "n % 1000 = 5", "n % 10 = 9", "n % 10 = 0", "n % 20 = 1"
IS_PAID = f"NOT ({IS_UNKNOWN} OR {IS_DECLINED})"


class Sql(str):
    """An SQL expression, as opposed to a constant."""

    __slots__ = ()


def insert_series(model, row_count, *, where="true", **values):
    """Insert a row for each `n` up to `row_count` that satisfies `where`. Omitted fields get their defaults."""
    columns, expressions, parameters = [], [], []
    for field in model._meta.concrete_fields:
        if field.attname not in values and (field is model._meta.auto_field or field.has_db_default()):
            continue
        value = values[field.attname] if field.attname in values else field.get_default()
        if isinstance(value, Sql):
            expression = value.replace("%", "%%")
        else:
            expression = "%s"
            parameters.append(field.get_db_prep_save(value, connection))
        if connection.vendor == "postgresql" or field.get_internal_type() == "BinaryField":
            expression = f"CAST({expression} AS {field.cast_db_type(connection)})"
        columns.append(f'"{field.column}"')
        expressions.append(expression)
    series = f"WITH RECURSIVE series(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM series WHERE n < {row_count})"
    with connection.cursor() as cursor:
        cursor.execute(
            f"{series} INSERT INTO {model._meta.db_table} ({', '.join(columns)}) "
            f"SELECT {', '.join(expressions)} FROM series WHERE {where.replace('%', '%%')}",
            parameters,
        )


def spread_times(row_count, seconds=HISTORY_SECONDS):
    """Return an expression that spreads `row_count` times evenly over the last `seconds`."""
    age = f"({row_count} - n) * {seconds / row_count}"
    if connection.vendor == "postgresql":
        return Sql(f"now() - {age} * interval '1 second'")
    return Sql(f"datetime('now', (-{age}) || ' seconds')")


def seed_database(sale_count):
    """Insert `sale_count` sales, alerts and inbox rows, and a tenth as many products, orders and bans."""
    with transaction.atomic():
        _insert_catalogue(sale_count // 10, sale_count)
        _insert_orders(sale_count // 10)
        _insert_fulfilment(sale_count // 10)
        _insert_drops(sale_count // 50)
        _insert_bans(sale_count // 10)
        _insert_alerts(sale_count)
        _insert_bookkeeping(sale_count)
    dead_letters = [Message("", "seed", b"{}", f"dead-{n}", reason="Invalid") for n in range(sale_count // 1000)]
    get_bus().send(topology.SALES.dead_letter_queue_name, dead_letters)
    get_bus().close()
    if connection.vendor == "postgresql":  # as autovacuum would have
        with connection.cursor() as cursor:
            cursor.execute("VACUUM ANALYZE")


def seed_outbox(row_count):
    message = build_message(ProductSold(1, 1, "ADDRESS", time_stamp=to_wire_time(timezone.now())))
    body = "'" + message.body.decode().replace("ADDRESS", f"' || {ADDRESS} || '") + "'"
    insert_series(
        OutboxMessage,
        row_count,
        message_id=Sql("(10000000 + n / 1000) || '-0000-7000-8000-' || (100000000000 + n)"),
        exchange=message.exchange,
        routing_key=message.routing_key,
        body=Sql(body),
        headers=json.dumps(message.headers),
        created_at=timezone.now(),
    )


def _insert_catalogue(product_count, sale_count):
    product = {
        "name": Sql("'Product ' || n"),
        "price": 10,
        "stock": Sql("CASE WHEN n <= 1000 THEN 100000 WHEN n = 1002 THEN 100 ELSE n % 500 END"),
    }
    insert_series(orders.Product, product_count, sku=Sql("'S' || n"), **product)
    insert_series(CatalogueItem, product_count, product_id=Sql("n"), **product)
    insert_series(ProductTotal, product_count // 10, product_id=Sql("n"), ordered=100, to_pick=10)
    insert_series(
        orders.StockMovement,
        sale_count,
        product_id=Sql(PRODUCT_ID),
        change=-1,
        kind="sale",
        reference=Sql("'sale-' || n"),
        created_at=spread_times(sale_count),
    )


def _insert_orders(count):
    times, number = spread_times(count), Sql("n")
    # The carts after `count` are abandoned.
    cart = {"secret": Sql("1000000000000000 + n"), "is_frozen": Sql(f"n <= {count}")}
    insert_series(orders.Cart, count * 2, customer_id=number, updated_at=spread_times(count * 2, 86_400), **cart)
    insert_series(orders.CartLine, count * 2, cart_id=number, product_id=Sql(PRODUCT_ID), quantity=1, shown_price=10)
    unpaid_status = f"CASE WHEN {IS_UNKNOWN} THEN 'unknown' WHEN {IS_DECLINED} THEN 'declined'"
    insert_series(
        orders.Order,
        count,
        cart_id=number,
        customer_id=number,
        status=Sql(f"{unpaid_status} WHEN {IS_WAITING} THEN 'placed' ELSE 'shipped' END"),
        holds_stock=Sql(IS_PAID),
        total=10,
        currency="USD",
        country="DE",
        client_address=Sql(ADDRESS),
        email=Sql(EMAIL),
        shipping_address=STORED_ADDRESS,
        created_at=times,
        placed_at=Sql(f"CASE WHEN {IS_PAID} THEN {times} END"),
    )
    line = {"product_id": Sql(PRODUCT_ID), "name": "Product", "price": 10, "quantity": 1, "stock_before": 100}
    insert_series(orders.OrderLine, count, order_id=number, **line)
    insert_series(
        orders.Payment,
        count,
        order_id=number,
        key=Sql("'key' || n"),
        provider=Sql("CASE WHEN n % 10 = 7 THEN 'stripe' ELSE 'authorizer' END"),
        reference=Sql("CASE WHEN n % 10 = 7 THEN 'pi_' || n ELSE '' END"),
        status=Sql(f"{unpaid_status} ELSE 'approved' END"),
        amount=10,
        currency="USD",
        card_fingerprint=Sql(FINGERPRINT),
        card_last_four=Sql("1000 + n % 9000"),
        created_at=times,
    )
    refund_status = Sql("CASE WHEN n % 1000 = 1 THEN 'due' WHEN n % 1000 = 21 THEN 'failed' ELSE 'made' END")
    refund = {"order_id": number, "payment_id": number, "status": refund_status, "amount": 1, "created_at": times}
    insert_series(orders.Refund, count, where=IS_REFUNDED, **refund)
    card = {"fingerprint": Sql(FINGERPRINT), "created_at": spread_times(count // 100)}
    insert_series(orders.BlockedCard, count // 100, **card)


def _insert_fulfilment(count):
    times, order = spread_times(count), {"where": IS_PAID, "order_id": Sql("n"), "cart_id": Sql("n")}
    for step in ("placed", "shipped"):
        insert_series(orders.OrderEvent, count, is_local=True, step=step, occurred_at=times, **order)
        insert_series(
            OrderNotification,
            count,
            destination="mail",
            event_id=Sql(f"'{step}-' || n"),
            ordering_key=Sql("'order ' || n"),
            step=step,
            status="sent",
            created_at=spread_times(count, 86_400),
            **order,
        )
    insert_series(orders.EuSale, count, is_local=True, country="DE", total=10, currency="USD", sold_at=times, **order)
    insert_series(OrderDetails, count, shipping_address=STORED_ADDRESS, skus={}, **order)
    insert_series(
        Shipment,
        count,
        is_local_order=True,
        region="eu",
        items=[{"productId": 1, "quantity": 1}],
        status=Sql(f"CASE WHEN {IS_WAITING} THEN 'waiting' ELSE 'shipped' END"),
        received_at=times,
        **order,
    )


def _insert_drops(buyer_count):
    """Insert drop 1 with `buyer_count` purchases, and drop 2, a draw without stock, with as many entries."""
    now, times, number = timezone.now(), spread_times(buyer_count, 3600), Sql("n")
    for mode, product_id in (("first_come", 1002), ("draw", 1500)):
        drop = orders.Drop.objects.create(
            name=mode, mode=mode, opens_at=now - timedelta(hours=1), closes_at=now + timedelta(days=1)
        )
        orders.Product.objects.filter(pk=product_id).update(drop=drop)
    hashes = {f"{name}_hash": Sql(f"'{name}' || n") for name in ("card", "mailbox", "address", "customer")}
    purchase = {"drop_id": 1, "order_id": number, "payment_id": number, "quantity": 1, "created_at": times}
    insert_series(orders.DropPurchase, buyer_count, **purchase, **hashes)
    insert_series(
        orders.DrawEntry,
        buyer_count,
        drop_id=2,
        cart_id=Sql(f"{buyer_count * 5} + n"),
        status="entered",
        quantities=[[1500, 1]],
        total=10,
        currency="USD",
        email=Sql("'entrant' || n || '@example.com'"),
        shipping_address=STORED_ADDRESS,
        card_fingerprint=Sql(FINGERPRINT),
        created_at=times,
    )


def _insert_bans(count):
    """Insert `count` active bans, half of them on IPv6 networks."""
    times, tomorrow = spread_times(count, 86_400), timezone.now() + timedelta(days=1)
    ipv4 = "'11.' || (n / 65536) || '.' || (n / 256 % 256) || '.' || (n % 256)"
    target = Sql(
        f"CASE WHEN n % 2 = 0 THEN {ipv4} ELSE '2001:db8:' || (1 + n / 9000) || ':' || (1 + n % 9000) || '::/64' END"
    )
    shared = {"rule": "purchase_flood", "created_at": times}
    ban = {"reference": Sql("1000000000 + n"), "expires_at": tomorrow, "revision": ban_cache.begin_change()}
    insert_series(Ban, count, target=target, **ban, **shared)
    insert_series(Detection, count, subject=target, address=Sql(ipv4), action="ban", was_enforced=True, **shared)
    insert_series(AllowedAddress, count // 1000, target=Sql("'192.0.2.' || n"), created_at=timezone.now())


def _insert_alerts(count):
    times, incident_count = spread_times(count), count // 100
    alert_type = Sql("CASE WHEN n % 2 = 0 THEN 'DDoS Attack' ELSE 'Type ' || (n % 8) END")
    insert_series(
        Alert,
        count,
        type=alert_type,
        severity=Sql("CASE WHEN n % 3 = 0 THEN 'HIGH' ELSE 'LOW' END"),
        source_ip=Sql(ADDRESS),
        incident_id=Sql("1 + (n - 1) / 100"),
        occurred_at=times,
        archived_at=times,
    )
    times, is_open = spread_times(incident_count), f"n > {incident_count - 10}"
    insert_series(
        Incident,
        incident_count,
        type=alert_type,
        subject=Sql("'subject ' || n"),
        status=Sql(f"CASE WHEN {is_open} THEN 'open' ELSE 'resolved' END"),
        opened_at=times,
        resolved_at=Sql(f"CASE WHEN NOT {is_open} THEN {times} END"),
    )
    channel = Channel.objects.create(name="former", is_removed=True)
    delivery = {"incident_id": Sql("n"), "title": alert_type, "status": "sent", "created_at": times}
    insert_series(Delivery, incident_count, channel_id=channel.pk, notification={"lines": []}, **delivery)
    insert_series(Silence, count // 1000, target=Sql(ADDRESS), expires_at=timezone.now() + timedelta(days=1))


def _insert_bookkeeping(count):
    key, times = Sql("'handled' || (10000000 + n)"), spread_times(count, 43_200)
    insert_series(HandledMessage, count, key=key, handled_at=times)
    insert_series(ApiKey, 10, name=Sql("'Key ' || n"), scope="read", digest=Sql("n"), created_at=timezone.now())
    insert_series(
        AuditEntry,
        count // 10,
        performed_at=spread_times(count // 10),
        performed_by=Sql("'staff' || (n % 10)"),
        interface="admin",
        action="Refunded",
        record_type="orders.order",
        record_id=Sql("n"),
        record_label=Sql("'Order ' || n"),
        new_values={"amount": "1.00"},
    )
