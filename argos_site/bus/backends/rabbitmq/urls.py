"""A broker URL setting holds one AMQP URL for each node, separated by commas."""

from urllib.parse import parse_qs, urlencode, urlsplit

import pika
from django.core.exceptions import ImproperlyConfigured

from argos_site.core.environment.urls import parse_url_list, split_url, validate_address


def validate_broker_url(setting_name: str, broker_url: str) -> None:
    """Raise ImproperlyConfigured unless pika accepts every node's URL. The error quotes no credential or value."""
    node_urls = parse_url_list(broker_url)
    for number, node_url in enumerate(node_urls, start=1):
        try:
            _validate_node_url(node_url)
        except ValueError as error:
            position = f" in URL {number}" if len(node_urls) > 1 else ""
            raise ImproperlyConfigured(f"{setting_name} is not valid{position}: {error}") from None


def _validate_node_url(node_url: str) -> None:
    url = split_url(node_url, ("amqp", "amqps"))
    if "," in url.address:
        raise ValueError("each node needs a complete URL that starts with amqp://")
    validate_address(node_url, url)
    if "@" in node_url and urlsplit(node_url).password is None:
        raise ValueError("the URL has a user name and no password")
    for name, values in parse_qs(url.query, keep_blank_values=True).items():
        if not _is_valid_parameter(url.scheme, name, values):
            raise ValueError(f"the query parameter {name!r} is unknown, is repeated or has an invalid value")


def _is_valid_parameter(scheme: str, name: str, values: list[str]) -> bool:
    try:
        pika.URLParameters(f"{scheme}://localhost/?{urlencode({name: values}, doseq=True)}")
    except ValueError, TypeError, SyntaxError, AttributeError, OSError:
        return False
    return all(values)  # pika ignores a parameter without a value
