"""Applies the rules to consumed events, by event time. Deduplication keys make a retried message count once."""

import time

from django.conf import settings

from argos_site.bus.events import (
    AlertRaised,
    BuyerActivityRecorded,
    BuyerActivityType,
    Header,
    ProductSold,
    Severity,
    TimedEvent,
    is_local_message,
)
from argos_site.bus.messages import Received
from argos_site.core.addresses import NO_ADDRESS, parse_address
from sentinel.geo import find_origin
from sentinel.rules.cache import rule_cache
from sentinel.rules.decision import is_possible_proxy
from sentinel.rules.detection import ClientContext
from sentinel.rules.enforcement import ban_if_not_banned, enforce_violations, get_client_context
from sentinel.windows.local import RuleIncrement
from sentinel.windows.store import get_windows


def evaluate_sales(batch: list[Received[ProductSold]]) -> None:
    increments: list[RuleIncrement] = []
    for received in batch:
        sale, message, deduplication_key = received.event, received.message, received.key.hex()
        if sale.ip_address == NO_ADDRESS.text:  # such as a draw's winners, who are not one client
            continue
        if not (context := _get_event_context(sale.ip_address, sale, "a sale on argos.sales.queue")):
            continue
        increments += _count_network_client(context)
        if is_local_message(message):  # the guard already counted it for purchase_flood
            deduplication_key = message.get_text_header(Header.CART) or deduplication_key
            increments += context.count_units_bought(
                sale.product_id, sale.quantity, deduplication_key, message.get_text_header(Header.CARD)
            )
            increments += context.count_stock_share(
                sale.product_id, sale.quantity, message.get_integer_header(Header.STOCK_BEFORE) or 0, deduplication_key
            )
        else:
            increments += context.count_external_purchase(deduplication_key)
            increments += context.count_units_bought(sale.product_id, sale.quantity, deduplication_key)
    enforce_violations(get_windows().add(increments))


def evaluate_buyer_activity(batch: list[Received[BuyerActivityRecorded]]) -> None:
    increments: list[RuleIncrement] = []
    for received, activity in ((item, event) for item in batch for event in (item.event, *item.event.more)):
        context = _get_event_context(activity.ip_address, activity, f"orders reported: {activity.activity_type}")
        if not context:
            continue
        match activity.activity_type:
            case BuyerActivityType.APPROVED:
                increments += context.count_approval(activity.cart)
            case BuyerActivityType.DECLINED:
                increments += _count_network_client(context)
                increments += context.count_decline(activity.cart, activity.card)
            case BuyerActivityType.HELD_STOCK:
                increments += context.count_stock_share(
                    activity.product_id, activity.quantity, activity.stock_before, activity.cart
                )
            case BuyerActivityType.IMPOSSIBLE_QUANTITY:
                increments += context.count_invalid_quantity(received.key.hex())
    enforce_violations(get_windows().add(_merge_shop_approvals(increments)))


def _count_network_client(context: ClientContext) -> list[RuleIncrement]:
    return context.count_network_client(find_origin(context.address.text).network) if settings.ARGOS_GEOIP_FILES else []


def _merge_shop_approvals(increments: list[RuleIncrement]) -> list[RuleIncrement]:
    """Count consecutive approvals of one second as one entry, because every buyer shares the shop's one window."""
    merged, previous = [], None
    for increment in increments:
        if increment.rule.name == "shop_declines":
            if previous and max(previous.weight, increment.weight) < 0 and abs(increment.at - previous.at) < 1:
                previous.weight += increment.weight
                continue
            previous = increment
        merged.append(increment)
    return merged


def ban_on_peer_alerts(batch: list[Received[AlertRaised]]) -> None:
    """Ban for the duration of a purchase_flood ban. Alerts older than that duration are ignored."""
    flood_rule = rule_cache.rules["purchase_flood"]
    for received in batch:
        alert = received.event
        if is_local_message(received.message) or alert.severity.upper() != Severity.CRITICAL:
            continue
        context = _get_event_context(alert.source_ip or "", alert, "")
        if context and context.at > time.time() - flood_rule.ban_seconds and not is_possible_proxy(context.address):
            reason = f"Another service raised a CRITICAL alert: {alert.type[:100]!r}."
            ban_if_not_banned(
                context.address,
                rule="peer_alert",
                reason=reason,
                get_ban_seconds=flood_rule.get_ban_seconds,
                evidence={},
            )


def _get_event_context(ip_address: str, event: TimedEvent, evidence: str) -> ClientContext | None:
    address = parse_address(ip_address)
    return get_client_context(address, event.occurred_at.timestamp(), evidence) if address else None
