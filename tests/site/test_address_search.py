import random
from ipaddress import IPv4Address, IPv6Address, ip_network

import pytest
from django.utils import timezone

from argos_site.core.addresses import Network
from argos_site.db.address_search import filter_within
from notify.models import Alert


@pytest.mark.parametrize(("address_class", "group_bits", "group_count"), [(IPv4Address, 8, 4), (IPv6Address, 16, 8)])
def test_filter_within_agrees_with_ipaddress(db, address_class, group_bits, group_count):
    generator = random.Random(1)
    addresses = {
        address_class(sum(generator.choice([0, 0, 1, 16, 200]) << group_bits * index for index in range(group_count)))
        for _ in range(100)
    }
    Alert.objects.bulk_create(Alert(source_ip=str(address), occurred_at=timezone.now()) for address in addresses)
    for address in sorted(addresses):
        network = ip_network((address, generator.randint(0, address.max_prefixlen)), strict=False)
        alerts = filter_within(Alert.objects.all(), "source_ip", Network.parse(str(network)))
        assert {alert.source_ip for alert in alerts} == {str(item) for item in addresses if item in network}, network
