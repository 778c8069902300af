"""Tests of the example app in docs/how-to/extend.md. test_extend.py runs them in a process that has it installed."""

from datetime import timedelta

import pytest
from django.utils import timezone
from loyalty.models import Award

from argos_site.bus.operations.monitor import check_bus_health
from argos_site.caches.api_keys import create_api_key
from argos_site.runtime.diagnostics import run_diagnostics
from argos_site.runtime.scheduler import run_due_jobs
from notify.models import Alert


@pytest.fixture(autouse=True)
def _place_order(event_bus):
    order = {"orderId": 42, "shoppingCartId": 7, "items": [{"productId": 1, "quantity": 2}]}
    event_bus.publish_as_peer("order.exchange", "order.eu.placed", order)


def test_example_raises_no_alert():
    check_bus_health()
    check_bus_health()  # a queue without a consumer is reported by the second check
    assert list(Alert.objects.values_list("type", "detail")) == []


def test_job_deletes_expired_award():
    Award.objects.update(created_at=timezone.now() - timedelta(days=366))
    run_due_jobs()
    assert not Award.objects.exists()


def test_api_call_returns_total(client):
    _, key = create_api_key(name="example", scope="admin")
    assert client.get("/loyalty/total", headers={"Authorization": f"Bearer {key}"}).json() == {"points": 20}


def test_admin_page_lists_award(admin_client):
    assert admin_client.get("/admin/loyalty/award/").context_data["cl"].result_count == 1


def test_panel_shows_latest_award(admin_client):
    assert "earned 20 points" in admin_client.get("/admin/panels/").text


def test_doctor_reports_negative_points():
    Award.objects.update(points=-1)
    assert len(dict(run_diagnostics())["Loyalty"]) == 1
