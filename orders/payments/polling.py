"""Claims the payments and draw entries whose `resume_at` is due, so that one process continues each of them."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from argos_site.db.batching import MAX_BATCH_SIZE
from argos_site.db.by_ids import update_rows
from orders.models import DrawEntry, Payment


def claim_due_rows[M: (Payment, DrawEntry)](model: type[M], *, lease_period: timedelta) -> list[M]:
    """Return one batch, oldest first, after postponing its `resume_at` by `lease_period`."""
    due_rows = model.objects.filter(resume_at__lte=timezone.now()).order_by("resume_at")
    if not due_rows.exists():  # the usual case, which needs no write lock
        return []
    with transaction.atomic():
        rows = list(due_rows.select_for_update(skip_locked=True, no_key=True)[:MAX_BATCH_SIZE])
        update_rows(model, [row.pk for row in rows], resume_at=timezone.now() + lease_period)
    return rows
