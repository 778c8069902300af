import pytest

from argos_site.core.environment.values import parse_origins
from argos_site.core.errors import RateLimitError, UnavailableError
from argos_site.server.dispatcher import Dispatcher
from tests.support.shop import BOT_ADDRESS

ORIGIN = "https://shop.example.com"
PREFLIGHT_HEADERS = {"Origin": ORIGIN, "Access-Control-Request-Method": "POST"}


@pytest.fixture(autouse=True)
def _allow_origin(settings):
    settings.ARGOS_CORS_ORIGINS = frozenset([ORIGIN])


def get_cors_header_names(response):
    return {name for name in response.headers if name.startswith("access-control-")}


def test_allowed_origin_can_read_responses_without_credentials(shop):
    headers = shop.get("/orders/products", headers={"Origin": ORIGIN}).headers
    assert headers["Access-Control-Allow-Origin"] == ORIGIN
    assert {"Retry-After", "ETag", "X-Request-ID"} <= set(headers["Access-Control-Expose-Headers"].split(", "))
    assert "Access-Control-Allow-Credentials" not in headers


@pytest.mark.parametrize("method", ["GET", "OPTIONS"])
@pytest.mark.parametrize("origin", [f"{ORIGIN}.example.org", "http://shop.example.com", "null"])
def test_other_origins_get_no_cors_headers(shop, method, origin):
    response = shop.request(method, "/orders/products", headers=PREFLIGHT_HEADERS | {"Origin": origin})
    assert get_cors_header_names(response) == set()


def test_response_without_an_origin_varies_by_origin(shop):
    assert shop.get("/orders/products").headers["Vary"] == "Origin"


@pytest.mark.parametrize("method", ["GET", "OPTIONS"])
@pytest.mark.parametrize("address", [BOT_ADDRESS, "203.0.113.8"])
def test_admin_never_has_cors_headers(shop, method, address):
    shop.post("/sentinel/bans", json={"target": BOT_ADDRESS}).raise_for_status()
    assert get_cors_header_names(shop.send_anonymous(method, "/admin/", address, PREFLIGHT_HEADERS)) == set()


def test_banned_client_passes_the_preflight_and_can_read_the_403(shop):
    shop.post("/sentinel/bans", json={"target": BOT_ADDRESS}).raise_for_status()
    preflight = shop.send_anonymous("OPTIONS", "/shopping-cart", BOT_ADDRESS, PREFLIGHT_HEADERS)
    assert preflight.status_code == 204
    assert "Content-Type" in preflight.headers["Access-Control-Allow-Headers"]
    response = shop.send_anonymous("POST", "/shopping-cart", BOT_ADDRESS, {"Origin": ORIGIN})
    assert response.status_code == 403
    assert response.headers["Access-Control-Allow-Origin"] == ORIGIN


def test_preflights_do_not_count_as_purchases(shop):
    for _ in range(60):
        shop.send_anonymous("OPTIONS", "/shopping-carts/1/checkout", BOT_ADDRESS, PREFLIGHT_HEADERS)
    assert shop.list_items("/sentinel/bans") == []


def test_413_has_cors_headers(shop, settings):
    response = shop.post("/shopping-cart", content=bytes(settings.ARGOS_MAX_BODY_BYTES + 1), headers={"Origin": ORIGIN})
    assert response.status_code == 413
    assert response.headers["Access-Control-Allow-Origin"] == ORIGIN


@pytest.mark.parametrize("error_class", [RateLimitError, UnavailableError])
def test_overload_refusals_have_cors_headers(error_class):
    environ = {"REQUEST_METHOD": "GET", "PATH_INFO": "/orders/products", "HTTP_ORIGIN": ORIGIN}
    assert ("Access-Control-Allow-Origin", ORIGIN) in Dispatcher().build_refusal(environ, error_class()).headers


def test_origins_are_normalized_as_browsers_send_them():
    origins = parse_origins("HTTPS://Shop.Example.com:443/, http://localhost:5173 http://[::1]:80")
    assert origins == {ORIGIN, "http://localhost:5173", "http://[::1]"}


@pytest.mark.parametrize(
    "text",
    ["*", "null", "example.com", "https://*.example.com", f"{ORIGIN}/cart", "https://a@b.example", f"{ORIGIN}:0"],
)
def test_invalid_origin_is_refused(text):
    with pytest.raises(ValueError, match="expected an origin"):
        parse_origins(text)
