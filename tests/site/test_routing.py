import pytest
from django.urls import resolve

from argos_site.server.routing import resolve_route


@pytest.mark.parametrize(
    "path",
    [
        "/orders/products/007",
        "/orders/products/x",
        "/shopping-carts/12/items/34",
        "/shopping-carts/0/items/x",
        "/sentinel/bans/203.0.113.0/24",
        "/sentinel/bans/24",
        "/admin/r/1/2/",
    ],
)
def test_cached_route_equals_djangos_own(path):
    route, match = resolve_route(path), resolve(path)
    assert route.view is match.func
    assert route.kwargs == match.kwargs
