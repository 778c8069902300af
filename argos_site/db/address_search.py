"""Searches text columns that hold canonical addresses and ranges."""

import ipaddress
import re
from collections.abc import Collection
from contextlib import suppress
from itertools import takewhile
from typing import Any

from django.db.models import Q, QuerySet

from argos_site.core.addresses import Network, parse_address, parse_target
from argos_site.core.errors import InvalidInputError

MAX_MATCH_COUNT = 30_000  # below SQLite's limit on query parameters


def find_network(text: str) -> Network | None:
    """Return the first address or range in `text`. An IPv6 address becomes its /64."""
    for word in re.findall(r"[\w.:/\[\]]+", text):
        for candidate in (word, word.rstrip(".:")):
            with suppress(InvalidInputError):
                return Network.parse(parse_target(candidate))
    return None


def filter_within[Rows: QuerySet[Any]](rows: Rows, field: str, network: Network) -> Rows:
    """Return the rows whose `field` is inside `network`. Raise InvalidInputError above MAX_MATCH_COUNT values."""
    values = find_values_within(rows, field, [network]) if network.host_bits else {str(network)}
    if len(values) > MAX_MATCH_COUNT:
        raise InvalidInputError(f"More than {MAX_MATCH_COUNT:,} addresses match {network}. Search a smaller range.")
    return rows.filter(**{f"{field}__in": values})


def filter_covering[Rows: QuerySet[Any]](rows: Rows, field: str, network: Network) -> Rows:
    """Return the rows whose `field` is `network`, or a range that contains it."""
    supernets = [Network(network.prefix >> bits, network.host_bits + bits) for bits in range(129 - network.host_bits)]
    return rows.filter(**{f"{field}__in": [str(supernet) for supernet in supernets]})


def find_values_within(rows: QuerySet[Any], field: str, networks: Collection[Network]) -> set[str]:
    """Return the distinct values of `field` that are inside one of `networks`."""
    condition = Q(**{f"{field}__in": [str(network) for network in networks]})
    for prefix in {_get_text_prefix(network) for network in networks if network.host_bits}:
        condition |= Q(**{f"{field}__startswith": prefix})
    values = rows.filter(condition).order_by().values_list(field, flat=True).distinct()
    return {
        value for value in values if (stored := _parse_value(value)) and any(item.contains(stored) for item in networks)
    }


def _parse_value(value: str) -> Network | None:
    if address := parse_address(value):
        return Network(address.number, 0)
    try:
        return Network.parse(value)
    except ValueError:  # a peer's alert can have any text as its source
        return None


def _get_text_prefix(network: Network) -> str:
    """Return the leading groups that all addresses share. It ends before a zero group, which `::` may replace."""
    addresses = ipaddress.ip_network(str(network))
    separator = "." if addresses.version == 4 else ":"
    first, last = (str(addresses[index]).split(separator)[:-1] for index in (0, -1))
    shared_groups = takewhile(lambda pair: pair[0] == pair[1] not in ("", "0"), zip(first, last, strict=False))
    return "".join(group + separator for group, _ in shared_groups)
