"""The endpoints in ARGOS_WEBHOOK_URLS. A URL is a secret, so only a name derived from its hash is stored or shown."""

from dataclasses import dataclass, field

from django.conf import settings

from notify.channels.transports import hash_url


@dataclass(frozen=True)
class Endpoint:
    name: str
    number: int  # its one-based index in the setting
    url: str = field(repr=False)


def get_endpoints() -> dict[str, Endpoint]:
    """Return the endpoints by name. A name is independent of the URL's index, so reordering misroutes nothing."""
    endpoints = [
        Endpoint(f"webhook-{hash_url(url)[:8]}", number, url)
        for number, url in enumerate(settings.ARGOS_WEBHOOK_URLS, start=1)
    ]
    return {endpoint.name: endpoint for endpoint in endpoints}
