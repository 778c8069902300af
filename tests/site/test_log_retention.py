from datetime import timedelta

import pytest
from django.contrib.admin.models import CHANGE, LogEntry
from django.utils import timezone

from argos_site.backoffice.log_retention import erase_logged_addresses


@pytest.mark.parametrize(
    ("age_days", "text", "expected_text"),
    [
        (31, "203.0.113.7 (0A1B2C3D4E)", "** (0A1B2C3D4E)"),
        (31, "Any type from 2001:db8:1:2::/64", "Any type from **/64"),
        (31, "Order 7 at 12:30:45 for 9.99", "Order 7 at 12:30:45 for 9.99"),
        (29, "203.0.113.7", "203.0.113.7"),
    ],
)
def test_addresses_are_erased_from_admin_log_after_retention(admin_user, age_days, text, expected_text):
    action_time = timezone.now() - timedelta(days=age_days)
    LogEntry.objects.create(
        user=admin_user, action_flag=CHANGE, action_time=action_time, object_repr=text, change_message=text
    )
    erase_logged_addresses()
    assert LogEntry.objects.get().object_repr == expected_text
    assert LogEntry.objects.get().change_message == expected_text
