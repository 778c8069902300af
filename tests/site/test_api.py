import re

import pytest

from argos_site.caches.api_keys import create_api_key, revoke_api_keys
from argos_site.models import ApiKey

PUBLIC_CALLS = (
    r"\w+ /shopping-cart.*|get /healthz|get /orders/products.*|get /orders/drops/\{drop_id\}"
    r"|post /orders/products/.*/sell|post /orders/stripe/webhook|get /sentinel/check"  # these have their own checks
)


def build_auth_headers(secret):
    return {"Authorization": f"Bearer {secret}"}


@pytest.mark.parametrize(("method", "path", "status"), [("GET", "/nowhere", 404), ("PATCH", "/orders/products", 405)])
def test_errors_outside_any_call_have_the_documented_shape(shop, method, path, status):
    body = shop.request(method, path).json()
    assert set(body) == {"message", "status", "timestamp", "path", "code"}
    assert body["status"] == status
    assert body["path"] == path


def test_every_operator_call_needs_an_admin_key(shop):
    _, sell_key = create_api_key(name="storefront", scope="sell")
    calls = [
        (method, re.sub(r"\{\w+\}", "1", path))
        for path, methods in shop.get("/openapi.json").json()["paths"].items()
        for method in methods
        if not re.fullmatch(PUBLIC_CALLS, f"{method} {path}")
    ]
    assert ("get", "/bus/status") in calls
    for method, path in calls:
        assert shop.send_anonymous(method, path).status_code == 401, path
        assert shop.request(method, path, headers=build_auth_headers(sell_key)).status_code == 403, path


def test_key_is_stored_hashed_and_stops_working_when_revoked(shop):
    key_id, secret = create_api_key(name="ops", scope="admin")
    assert secret not in str(list(ApiKey.objects.values()))
    assert shop.get("/bus/status", headers=build_auth_headers(secret)).status_code == 200
    revoke_api_keys(key_ids=[key_id])
    assert shop.get("/bus/status", headers=build_auth_headers(secret)).status_code == 401


def test_the_admin_shows_a_new_key_once(admin_client, shop):
    page = admin_client.post("/admin/argos_site/apikey/add/", {"name": "storefront", "scope": "admin"}, follow=True)
    secret = re.search(r"argos_[\w-]{43}", page.text)[0]
    assert shop.get("/bus/status", headers=build_auth_headers(secret)).status_code == 200
    assert secret not in admin_client.get("/admin/argos_site/apikey/").text


@pytest.mark.parametrize("path", ["/docs", "/admin/login/"])
def test_pages_load_only_our_own_files(shop, path):
    assets = re.findall(r'<(?:script|link)[^>]*(?:src|href)="([^"]+)"', shop.get(path).text)
    assert assets
    for asset in assets:
        assert asset.startswith("/static/")
        assert shop.get(asset).status_code == 200


def test_unknown_host_is_told_which_setting_to_change(shop):
    assert "ARGOS_PUBLIC_URL" in shop.get("/admin/login/", headers={"Host": "shop.example"}).json()["message"]
