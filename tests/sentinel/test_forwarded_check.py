import pytest

from argos_site.core.environment.values import parse_path_patterns
from tests.support.shop import BOT_ADDRESS


def request_check(shop, method, uri):
    headers = {"X-Forwarded-Method": method, "X-Forwarded-Uri": uri, "Idempotency-Key": "constant"}
    return shop.send_anonymous("GET", "/sentinel/check", BOT_ADDRESS, headers)


def test_untrusted_peer_is_refused(make_shop_client):
    response = request_check(make_shop_client("192.0.2.1"), "GET", "/")
    assert response.status_code == 403
    assert "ARGOS_TRUSTED_PROXIES" in response.json()["message"]


def test_missing_header_is_named(shop):
    assert "X-Forwarded-Uri" in request_check(shop, "GET", "").json()["message"]


def test_every_spelling_of_purchase_path_is_counted(shop, settings):
    settings.ARGOS_PURCHASE_PATHS = parse_path_patterns("/api/*/orders, /buy")
    uris = ["/buy?x=1", "/static/../%62uy", "//BUY/", "/api/v1/orders", "/products/1/sell"]
    assert {request_check(shop, "POST", uri).status_code for uri in uris * 10} == {204}
    assert request_check(shop, "GET", "/buy").status_code == 204
    assert request_check(shop, "POST", "/buy").headers["X-Argos-Refusal"] == "banned"


def test_relative_path_pattern_is_refused():
    with pytest.raises(ValueError, match="in item 2"):
        parse_path_patterns("/buy,checkout")
