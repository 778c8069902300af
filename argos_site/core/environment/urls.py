"""Parsers for URL settings. No error quotes a URL, because any part of a malformed one can be the password."""

import ipaddress
import re
from collections.abc import Callable, Collection
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

lazy import redis

ENCODING_ADVICE = (
    "percent-encode special characters in the user name and password (/ as %2F, # as %23, ? as %3F, @ as %40)"
)

_URL = re.compile(
    r"(?P<scheme>[\w+]+)://(?:(?P<username>[^/?#:]*)(?::(?P<password>[^/?#]*))?@)?"
    r"(?P<address>[^/?#]*)(?P<path>[^?#]*)(?:\?(?P<query>[^#]*))?(?P<fragment>#.*)?"
)
_ADDRESS = re.compile(r"(?P<host>[\w.%-]*|\[[\w:.%]+\])(?::(?P<port>[0-9]{0,5}))?")
_QUALIFIED_ADDRESS = re.compile(r"(localhost|[\w-]+(\.[\w-]+)+|\[[\w:.]+\])(:[0-9]+)?")
_APPRISE_ADDRESS_PARAMETER = re.compile(r"[?&](to|from|cc|bcc|reply|email|user)=[^&]*")
_REDIS_PARAMETERS = {
    *("db", "username", "password", "client_name", "protocol", "max_connections", "health_check_interval"),
    *("socket_timeout", "socket_connect_timeout", "socket_keepalive", "retry_on_timeout"),
}
_REDIS_TLS_PARAMETERS = {
    *("ssl_ca_certs", "ssl_ca_path", "ssl_ca_data", "ssl_certfile", "ssl_keyfile", "ssl_password"),
    *("ssl_cert_reqs", "ssl_check_hostname", "ssl_min_version", "ssl_ciphers"),
}


class Url(NamedTuple):
    scheme: str
    username: str  # decoded
    password: str  # decoded
    address: str  # host and port, or a comma-separated list of them
    path: str
    query: str


def split_url(text: str, schemes: Collection[str], *, allow_at_sign: bool = False) -> Url:
    """Split `text`, unless a delimiter in its password could have ended the host part early.

    That always leaves an @ after the host part. `allow_at_sign` accepts one if the host part has no colon.
    """
    match = _URL.fullmatch(text)
    if not match or match["scheme"].lower() not in schemes or re.search(r"[\t\r]", text):
        raise ValueError(f"expected a URL that starts with {' or '.join(f'{scheme}://' for scheme in schemes)}")
    has_colon = ":" in text[match.end("scheme") + 1 : match.end("address")]
    if "@" in text[match.end("address") :] and (has_colon or not allow_at_sign):
        raise ValueError(f"the URL has an @ after its host; {ENCODING_ADVICE}, and any @ in the path or query")
    if match["fragment"]:
        raise ValueError("the URL contains a #; remove it if it starts a comment, or percent-encode it as %23")
    parts = match.groupdict("")
    credentials = unquote(parts["username"]), unquote(parts["password"])
    return Url(parts["scheme"].lower(), *credentials, parts["address"], parts["path"], parts["query"])


def split_address(address: str) -> tuple[str, int | None]:
    """Return the host, which can be empty, and the port."""
    match = _ADDRESS.fullmatch(address)
    port = int(match["port"]) if match and match["port"] else None
    if not match or (port is not None and not 0 < port < 65_536):
        raise ValueError(f"the host or port is malformed; {ENCODING_ADVICE}")
    return unquote(match["host"].strip("[]")), port


def validate_address(text: str, url: Url) -> None:
    """Check a URL that a client library will parse again, with `urlsplit`."""
    split_address(url.address)
    try:
        urlsplit(text)
    except ValueError:  # its message can quote the password
        raise ValueError(f"the URL has a bracket or another reserved character; {ENCODING_ADVICE}") from None


def parse_query(query: str, known_names: Collection[str]) -> dict[str, str]:
    parameters: dict[str, str] = {}
    for name, value in parse_qsl(query, keep_blank_values=True):
        if name not in known_names or name in parameters:
            if any("password" in previous_name for previous_name in parameters):  # `name` can be part of its value
                raise ValueError("a query parameter is unknown or repeated; percent-encode & in a password as %26")
            raise ValueError(f"the query parameter {name!r} is unknown or repeated")
        parameters[name] = value
    return parameters


def is_loopback_host(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def parse_base_url(text: str) -> str:
    """Parse an HTTP URL to which Argos appends paths."""
    url = _split_http_url(text)
    if "?" in text:
        raise ValueError("expected a URL without query parameters")
    return url.scheme + text[len(url.scheme) :]


def parse_redis_url(text: str) -> str:
    url = split_url(text, ("redis", "rediss", "unix"))
    validate_address(text, url)
    parse_query(url.query, _REDIS_PARAMETERS | _REDIS_TLS_PARAMETERS if url.scheme == "rediss" else _REDIS_PARAMETERS)
    if url.scheme != "unix" and not re.fullmatch(r"/?[0-9]*/?", url.path):
        raise ValueError("expected a database number as the path, such as /0")
    redis.ConnectionPool.from_url(text)  # does not connect; its ValueError names the parameter and not the value
    return text


def parse_url_list(text: str) -> list[str]:
    """Split at spaces, commas or semicolons that precede a scheme, because a URL can contain them too."""
    return re.split(r"[\s,;]+(?=[\w+]+://)", text)


def parse_webhook_urls(text: str) -> list[str]:
    return _validate_each_url(text, _validate_webhook_url)


def parse_apprise_urls(text: str) -> list[str]:
    return _validate_each_url(text, _validate_apprise_url)


def _validate_each_url(text: str, validate_url: Callable[[str], None]) -> list[str]:
    urls = parse_url_list(text)
    for number, url in enumerate(urls, start=1):
        try:
            validate_url(url)
        except ValueError as error:
            raise ValueError(f"in URL {number}, {error}") from None
    return urls


def _split_http_url(text: str, *, allow_at_sign: bool = False) -> Url:
    url = split_url(text, ("https", "http"), allow_at_sign=allow_at_sign)
    validate_address(text, url)
    if not split_address(url.address)[0]:
        raise ValueError("the URL has no host")
    if re.search(r"\s", url.path + url.query):
        raise ValueError("the URL contains a space; percent-encode it as %20")
    return url


def _validate_webhook_url(text: str) -> None:
    """The path and the query belong to the receiver, so any parameter is accepted."""
    url = _split_http_url(text, allow_at_sign=True)
    if url.scheme == "http" and url.password and not is_loopback_host(split_address(url.address)[0]):
        raise ValueError("the password would be sent unencrypted; use https://")


def _validate_apprise_url(text: str) -> None:
    """Reject a password that ends the host part early. Apprise validates the rest, in notify's system checks.

    An @ after the host part is normal here: it marks a user (`/@name`), or is part of a recipient's address.
    """
    match = _URL.fullmatch(text)
    if not match or match["scheme"] == "tgram":  # a Telegram token contains a colon
        return
    authority, remainder = text[match.end("scheme") + 3 : match.end("address")], text[match.end("address") :]
    if authority.partition(":")[2].count("@") > 1:  # Apprise takes the text after the first @ as the host
        raise ValueError(f"the password contains an @; {ENCODING_ADVICE}")
    remainder = _APPRISE_ADDRESS_PARAMETER.sub("", remainder)
    if "@" in authority:
        remainder = remainder.replace("/@", "")
    if ":" in authority and "@" in remainder and not _QUALIFIED_ADDRESS.fullmatch(match["address"]):
        raise ValueError(f"the URL has an @ after its host; {ENCODING_ADVICE}, and any @ in the path or query")
