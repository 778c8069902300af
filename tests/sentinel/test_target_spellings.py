"""A ban or an allowlist entry keeps the range that was entered, and can be removed under the name that is listed."""

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from sentinel.models import AllowedAddress, Ban

addresses = st.ip_addresses(network="2001:db8::/32") | st.ip_addresses(network="203.0.113.0/24")
targets = addresses.flatmap(
    lambda address: st.sampled_from(["", "/32", f"/{address.max_prefixlen}"]).map(f"{address}{{}}".format)
)
for_each_list = pytest.mark.parametrize("path", ["/sentinel/bans", "/sentinel/allowlist"])


@for_each_list
@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(text=targets)
@example(text="2001:db8::1/128")
def test_entry_is_removed_by_its_listed_target(shop, path, text):
    target = shop.post(path, json={"target": text}).json()["target"]
    assert shop.delete(f"{path}/{target}").status_code == 204
    assert shop.list_items(path) == []


@for_each_list
def test_removing_a_single_ipv6_address_keeps_the_entry_for_its_network(shop, path):
    for target in ("2001:db8::1/128", "2001:db8::/64"):
        shop.post(path, json={"target": target}).raise_for_status()
    shop.delete(f"{path}/2001:db8::1").raise_for_status()
    assert [entry["target"] for entry in shop.list_items(path)] == ["2001:db8::/64"]


@pytest.mark.parametrize("model", [Ban, AllowedAddress])
def test_admin_form_does_not_widen_a_single_ipv6_address(admin_client, model):
    admin_client.post(f"/admin/sentinel/{model._meta.model_name}/add/", {"target": "2001:db8::1/128", "seconds": 600})
    assert model.objects.get().target == "2001:db8::1"
