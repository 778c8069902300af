"""Records staff actions. Each interface sets the operator, and each use case calls `record_action`."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any, NamedTuple

from django.db.models import Model, QuerySet
from django.utils import timezone

from argos_site.models import AuditEntry

type Values = Mapping[str, Any]


class Operator(NamedTuple):
    name: str
    interface: AuditEntry.Interface


current_operator: ContextVar[Operator | None] = ContextVar("current_operator", default=None)


def bind_operator(name: str, interface: AuditEntry.Interface) -> AbstractContextManager[object]:
    return current_operator.set(Operator(name, interface))


def get_values(record: Model, field_names: Iterable[str]) -> dict[str, Any]:
    """Callers list the fields, so that a secret or personal data is never recorded by default."""
    return {name: getattr(record, name) for name in field_names}


def record_action(
    action: str, record: Model | type[Model], *, label: str = "", old: Values | None = None, new: Values | None = None
) -> None:
    """Store an entry in the caller's transaction. Without an operator, as in a job or an actor, do nothing.

    `record` is a model class for an action on many records. A value that is equal in `old` and `new` is omitted.
    """
    if operator := current_operator.get():
        _build_entry(operator, action, record, label, old or {}, new or {}).save()


def record_deletions(records: Iterable[Model], field_names: Collection[str]) -> None:
    """Store an entry for each of `records`, in bulk. Call this before deleting them."""
    if operator := current_operator.get():
        AuditEntry.objects.bulk_create(
            _build_entry(operator, "Deleted", record, "", get_values(record, field_names), {}) for record in records
        )


def _build_entry(
    operator: Operator, action: str, record: Model | type[Model], label: str, old: Values, new: Values
) -> AuditEntry:
    unchanged_names = {name for name in old if name in new and old[name] == new[name]}
    is_instance = isinstance(record, Model)
    return AuditEntry(
        performed_by=operator.name,
        interface=operator.interface,
        action=action,
        record_type=record._meta.label_lower,
        record_id=str(record.pk) if is_instance else "",
        record_label=label or str(record if is_instance else record._meta.verbose_name_plural),
        old_values={name: value for name, value in old.items() if name not in unchanged_names},
        new_values={name: value for name, value in new.items() if name not in unchanged_names},
    )


def record_edit(record: Model, field_names: Collection[str]) -> None:
    """Record how `record` differs from its stored row. Call this before saving it."""
    old = type(record)._default_manager.filter(pk=record.pk).values(*field_names).first()
    record_action("Changed", record, old=old, new=get_values(record, field_names))


def record_expiry(action: str, records: QuerySet[Any]) -> None:
    """Record that `records`, which have an `expires_at`, end now. Call this before updating or deleting them."""
    if current_operator.get():
        for record in records.all():
            record_action(action, record, old={"expires_at": record.expires_at}, new={"expires_at": timezone.now()})
