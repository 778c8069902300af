"""Records changes to users, groups and permissions. Django's own code writes them, so these are signal receivers."""

from typing import Any

from django.contrib.auth.models import Group, User
from django.db.models import Model
from django.db.models.signals import m2m_changed, post_save, pre_delete, pre_save
from django.dispatch import receiver

from argos_site.audit import current_operator, get_values, record_action

_FIELDS: dict[type[Model], list[str]] = {
    User: ["username", "first_name", "last_name", "email", "is_active", "is_staff", "is_superuser"],
    Group: ["name"],
}
_RELATIONS: dict[type[Model], str] = {
    User.groups.through: "groups",
    User.user_permissions.through: "user_permissions",
    Group.permissions.through: "permissions",
}


@receiver(pre_save, sender=User)
@receiver(pre_save, sender=Group)
def record_change(sender: type[Model], instance: Model, **kwargs: Any) -> None:
    if not current_operator.get() or (stored := sender._default_manager.filter(pk=instance.pk).first()) is None:
        return
    old, new = get_values(stored, _FIELDS[sender]), get_values(instance, _FIELDS[sender])
    if old != new:
        record_action("Changed", instance, old=old, new=new)
    if getattr(stored, "password", None) != getattr(instance, "password", None):
        record_action("Changed the password", instance)


@receiver(post_save, sender=User)
@receiver(post_save, sender=Group)
def record_creation(sender: type[Model], instance: Model, created: bool, **kwargs: Any) -> None:
    if created:
        record_action("Created", instance, new=get_values(instance, _FIELDS[sender]))


@receiver(pre_delete, sender=User)
@receiver(pre_delete, sender=Group)
def record_deletion(sender: type[Model], instance: Model, **kwargs: Any) -> None:
    record_action("Deleted", instance, old=get_values(instance, _FIELDS[sender]))


@receiver(m2m_changed, sender=User.groups.through)
@receiver(m2m_changed, sender=User.user_permissions.through)
@receiver(m2m_changed, sender=Group.permissions.through)
def record_grant(
    sender: type[Model], instance: Model, action: str, model: type[Model], pk_set: set[int] | None, **kwargs: Any
) -> None:
    if not (current_operator.get() and pk_set and action in ("post_add", "post_remove")):
        return
    values = {_RELATIONS[sender]: sorted(map(str, model._default_manager.filter(pk__in=pk_set)))}
    if action == "post_add":
        record_action("Granted", instance, new=values)
    else:
        record_action("Withdrew", instance, old=values)
