"""How bans, allowlist entries and checkout's own limits combine for one target."""

from django.db.models import QuerySet

from argos_site.core.addresses import Network, NetworkMap, build_network_set, parse_address, parse_target
from argos_site.db.address_search import filter_covering, find_values_within
from sentinel.models import AllowedAddress, Ban

_DECLINE_RULES = ("client_declines", "cart_declines", "card_declines")


def resolve_stored_target(text: str, entries: QuerySet[Ban] | QuerySet[AllowedAddress]) -> str:
    """Like `parse_target`, but prefer an entry for a single IPv6 address, which is listed without its /128."""
    target = parse_target(text)
    address = None if "/" in text else parse_address(text)
    return address.text if address and entries.filter(target=address.text).exists() else target


def get_covering_bans(target: str) -> QuerySet[Ban]:
    return filter_covering(Ban.objects.active(), "target", Network.parse(target))


def load_allowlist() -> NetworkMap[bool]:
    return build_network_set(AllowedAddress.objects.active().values_list("target", flat=True))


def is_allowlisted(target: str, allowlist: NetworkMap[bool] | None = None) -> bool:
    """To check many targets with one query, pass the result of `load_allowlist` as `allowlist`."""
    return (allowlist or load_allowlist()).covers(Network.parse(target))


def get_enforced_bans() -> QuerySet[Ban]:
    """Return the active bans, except those whose whole target is allowlisted."""
    bans = Ban.objects.active()
    return bans.exclude(target__in=find_values_within(bans, "target", load_allowlist().get_networks()))


def describe_state(ban: Ban, allowlist: NetworkMap[bool] | None = None) -> str:
    if not ban.is_active:
        return "Lifted" if ban.lifted_by else "Expired"
    return "Overridden by the allowlist" if is_allowlisted(ban.target, allowlist) else "In force"


def describe_remaining_refusals(ban: Ban) -> list[str]:
    """Return a sentence for each cause that can refuse the client after `ban` is lifted or overridden."""
    covering_bans = [] if is_allowlisted(ban.target) else get_covering_bans(ban.target)
    causes = [f"{ban.target} is still refused by the ban on {covering.target}." for covering in covering_bans]
    if ban.rule in _DECLINE_RULES:
        causes.append(
            f"{ban.target} was banned for declined payments. Checkout still refuses a cart or card that was declined "
            "too often, for up to an hour. A new cart with another card works."
        )
    return causes
