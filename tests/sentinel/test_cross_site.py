from collections import Counter
from dataclasses import replace

import pytest

from sentinel.models import Ban
from sentinel.rules.cache import rule_cache
from tests.support.shop import BOT_ADDRESS

OTHER_ORIGIN, STOREFRONT_ORIGIN = "https://other.example", "https://shop.example"
CROSS_SITE = {"Sec-Fetch-Site": "cross-site"}
BROWSER = {"User-Agent": "Mozilla/5.0"}
REFUSED = {"cross_site": 8}
THROTTLED = {"not_found": 2, "rate_limited": 6}
BANNED = {"not_found": 2, "rate_limited": 2, "banned": 4}


@pytest.mark.parametrize(
    ("method", "headers", "expected_codes"),
    [
        ("POST", CROSS_SITE | {"Origin": OTHER_ORIGIN, "Sec-Fetch-Dest": "document"}, REFUSED),
        ("GET", CROSS_SITE | {"Sec-Fetch-Dest": "image"}, REFUSED),
        ("GET", {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"}, REFUSED),
        ("OPTIONS", {"Origin": OTHER_ORIGIN, "Access-Control-Request-Method": "POST"}, REFUSED),
        ("POST", {"Origin": "null"}, REFUSED),
        ("GET", BROWSER | {"Referer": f"{OTHER_ORIGIN}/page"}, REFUSED),
        ("GET", CROSS_SITE | {"Sec-Fetch-Dest": "document"}, THROTTLED),
        ("GET", BROWSER | {"Referer": OTHER_ORIGIN, "Accept": "text/html"}, THROTTLED),
        ("GET", BROWSER, THROTTLED),
        ("GET", BROWSER | {"X-Forwarded-Proto": "https"}, BANNED),
        ("POST", BROWSER, BANNED),
        ("POST", CROSS_SITE | {"Origin": STOREFRONT_ORIGIN}, BANNED),
        ("POST", {"Origin": "http://127.0.0.1"}, BANNED),
        ("GET", {"Sec-Fetch-Site": "same-origin"}, BANNED),
        ("GET", {"Sec-Fetch-Mode": "cors"}, BANNED),
    ],
)
def test_flood_result_depends_on_initiator(shop, settings, monkeypatch, method, headers, expected_codes):
    settings.ARGOS_CORS_ORIGINS = frozenset([STOREFRONT_ORIGIN])
    rules = {name: replace(rule, threshold=2) for name, rule in rule_cache.rules.items()}
    monkeypatch.setattr(rule_cache, "rules", rules)
    responses = [shop.send_anonymous(method, "/missing.png", BOT_ADDRESS, headers) for _ in range(8)]
    assert Counter(response.json()["code"] for response in responses) == expected_codes


def test_cross_site_logins_run_no_query_and_cause_no_ban(shop, django_assert_num_queries):
    with django_assert_num_queries(0):
        for _ in range(20):
            response = shop.send_anonymous("POST", "/admin/login/", BOT_ADDRESS, {"Origin": OTHER_ORIGIN})
            assert response.status_code == 403
            assert "ARGOS_CORS_ORIGINS" in response.text
    assert not Ban.objects.exists()
