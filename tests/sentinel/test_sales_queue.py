from datetime import UTC, datetime, timedelta
from unittest.mock import Mock
from zoneinfo import ZoneInfo

import pytest

from notify.models import Alert
from sentinel.bans.service import lift_ban
from sentinel.models import Ban, Detection
from sentinel.windows.store import get_windows
from tests.support.shop import BOT_ADDRESS


@pytest.fixture
def publish_peer_sales(event_bus):
    """Publishes, as the Java service does, one sale for each offset in seconds from now."""

    def publish(offsets, address=BOT_ADDRESS, zone=UTC):
        now = datetime.now(zone).replace(tzinfo=None)
        sales = [
            {
                "productID": n,
                "quantity": 1,
                "ipAddress": address,
                "timeStamp": now + timedelta(seconds=offset),
            }
            for n, offset in enumerate(offsets)
        ]
        event_bus.publish_as_peer("shop.exchange", "shop.event.sold", *sales)

    return publish


def build_burst_offsets(count, start=-2.0):
    return [start + n / 100 for n in range(count)]


@pytest.mark.parametrize(("count", "bans"), [(50, 0), (51, 1), (200, 1)])
def test_purchase_flood_through_peer_is_banned(shop, publish_peer_sales, count, bans):
    publish_peer_sales(build_burst_offsets(count))
    assert Ban.objects.count() == bans
    assert Alert.objects.count() == bans
    assert shop.send_anonymous("GET", "/orders/products", BOT_ADDRESS).status_code == (403 if bans else 200)


def test_local_and_peer_sales_share_one_counter(shop, publish_peer_sales):
    product_id = shop.add_product(stock=10_000)
    publish_peer_sales(build_burst_offsets(20, start=-0.5))
    assert [shop.sell(product_id, address=BOT_ADDRESS).status_code for _ in range(31)] == [202] * 30 + [403]


def test_backlog_is_counted_by_event_time(publish_peer_sales):
    publish_peer_sales(range(-3600, 0, 60))
    assert not Ban.objects.exists()


@pytest.mark.parametrize(("age_seconds", "expected_ban_count"), [(590, 1), (610, 0), (2 * 86_400, 0)])
def test_flood_older_than_its_ban_is_only_recorded(publish_peer_sales, age_seconds, expected_ban_count):
    publish_peer_sales(build_burst_offsets(60, start=-age_seconds))
    assert Ban.objects.count() == expected_ban_count
    assert Detection.objects.get().was_enforced == bool(expected_ban_count)


def test_one_event_delivered_60_times_counts_once(event_bus, monkeypatch):
    """The window deduplicates too, so the inbox is checked by what reaches the window."""
    windows = get_windows()
    monkeypatch.setattr(windows, "add", add_spy := Mock(wraps=windows.add))
    sale = {"productID": 1, "quantity": 1, "ipAddress": BOT_ADDRESS, "timeStamp": "2026-03-05T14:30:45.123456789"}
    for _ in range(60):
        event_bus.publish_as_peer("shop.exchange", "shop.event.sold", sale)
    assert not Ban.objects.exists()
    rule_names = [increment.rule.name for call in add_spy.call_args_list for increment in call.args[0]]
    assert rule_names.count("purchase_flood") == 1


def test_future_dated_event_does_not_evict_window_entries(publish_peer_sales):
    publish_peer_sales(build_burst_offsets(30))
    publish_peer_sales([365 * 86_400])
    publish_peer_sales(build_burst_offsets(21, start=-1))
    assert Ban.objects.count() == 1


def test_events_from_before_lifted_ban_are_ignored(publish_peer_sales):
    publish_peer_sales(build_burst_offsets(51))
    lift_ban(target=BOT_ADDRESS, performed_by="support")
    publish_peer_sales(build_burst_offsets(100, start=-5))
    assert not Ban.objects.active().exists()


def test_naive_timestamps_use_configured_time_zone(shop, publish_peer_sales, settings):
    settings.ARGOS_EVENT_TIME_ZONE = ZoneInfo("Asia/Tokyo")
    publish_peer_sales(build_burst_offsets(50), zone=settings.ARGOS_EVENT_TIME_ZONE)
    assert shop.sell(1, address=BOT_ADDRESS).status_code == 403


def test_sale_with_invalid_address_is_ignored(publish_peer_sales, event_bus):
    publish_peer_sales(build_burst_offsets(60), address="unknown")
    assert event_bus.failures == []
    assert Ban.objects.count() == 0
