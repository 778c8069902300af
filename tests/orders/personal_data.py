"""Finds the test buyer's personal data in the database."""

from django.apps import apps

from argos_site.bus import pending
from argos_site.bus.models import PendingBatch
from tests.support.shop import BUYER_EMAIL, SHIPPING_ADDRESS, TRACKING

PERSONAL_VALUES = [BUYER_EMAIL, SHIPPING_ADDRESS["line1"], TRACKING["tracking_number"]]


def get_tables_with_personal_data():
    """Search every column of every table."""
    contents = {
        model._meta.label: repr(list(model.objects.values_list())) for model in apps.get_models() if model._meta.managed
    }
    contents["bus.PendingBatch"] += repr(
        [m.body for row in PendingBatch.objects.all() for m in pending.decode_batch(row)]
    )
    return {label for label, text in contents.items() if any(value in text for value in PERSONAL_VALUES)}
