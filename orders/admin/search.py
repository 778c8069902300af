"""Finds orders by text that is pasted from an e-mail, a receipt or an alert."""

from contextlib import suppress
from ipaddress import ip_address

from django.db.models import Q, QuerySet

from argos_site.backoffice.search import parse_last_fours, parse_order_ids, split_tokens
from argos_site.core.fingerprints import QUOTED_FINGERPRINT_LENGTH
from argos_site.db.address_search import filter_within, find_network
from orders.models import Order, Payment, Refund


def search_orders(orders: QuerySet[Order], search_term: str) -> QuerySet[Order]:
    """Return the `orders` that match any identifier in `search_term`. Other words are ignored."""
    tokens, order_ids = split_tokens(search_term), parse_order_ids(search_term)
    # `key` has no index, so a search for an e-mail address or an order number must not compare it.
    keys = [token for token in tokens if "@" not in token and not parse_order_ids(token)]
    payment_filter = Q(key__in=keys) | Q(reference__in=tokens) | Q(card_last_four__in=parse_last_fours(search_term))
    order_filter = Q(pk__in=order_ids)
    if search_term.strip().isdecimal():
        order_filter |= Q(customer_id__in=order_ids)
    for token in tokens:
        if "@" in token:
            order_filter |= Q(email__upper_exact=token.removeprefix("mailto:"))
        elif token.isalnum() and len(token) >= QUOTED_FINGERPRINT_LENGTH:
            payment_filter |= Q(card_fingerprint__startswith=token)
        elif "." in token or ":" in token:
            order_filter |= _build_address_filter(token)
    # A union, because PostgreSQL answers an OR of subqueries by reading every order.
    matches = Order.objects.filter(order_filter).values("pk")
    payment_matches = Payment.objects.filter(payment_filter).order_by().values("order_id")
    refund_matches = Refund.objects.filter(reference__in=tokens).order_by().values("order_id")
    return orders.filter(pk__in=matches.union(payment_matches, refund_matches))


def _build_address_filter(token: str) -> Q:
    """Match the address or range in `token`, if it is one. An alert names an IPv6 client by its /64."""
    with suppress(ValueError):
        return Q(client_address=str(ip_address(token)))
    if network := find_network(token):
        return Q(pk__in=filter_within(Order.objects.all(), "client_address", network).values("pk"))
    return Q()
