"""The Support and Warehouse groups, built from the `roles` that each app's config declares."""

from collections.abc import Iterator
from typing import Any

from django.apps import AppConfig, apps
from django.contrib.auth.models import Group, Permission, User
from django.contrib.contenttypes.models import ContentType
from django.db.models.signals import m2m_changed
from django.dispatch import receiver


def grant_roles(app_config: AppConfig, **kwargs: Any) -> None:
    """Grant only newly created permissions, so that a migration never restores one that an operator removed.

    This receiver runs before auth's, because `argos_site` precedes `django.contrib.auth` in INSTALLED_APPS.
    """
    if not (roles := getattr(app_config, "roles", {})):
        return
    for permission in _create_missing_permissions(app_config):
        for name, codenames in roles.items():
            if permission.codename in codenames:
                Group.objects.get_or_create(name=name)[0].permissions.add(permission)


@receiver(m2m_changed, sender=User.groups.through)
def grant_staff_status(instance: User | Group, action: str, pk_set: set[int], **kwargs: Any) -> None:
    """Set `is_staff`, which the admin's login requires, on a user who is added to a role's group."""
    if action != "post_add":
        return
    users = [instance] if isinstance(instance, User) else User.objects.filter(pk__in=pk_set)
    group_ids = pk_set if isinstance(instance, User) else {instance.pk}
    role_names = {name for config in apps.get_app_configs() for name in getattr(config, "roles", {})}
    if Group.objects.filter(pk__in=group_ids, name__in=role_names).exists():
        for user in users:
            user.is_staff = True
            user.save(update_fields=["is_staff"])


def _create_missing_permissions(app_config: AppConfig) -> Iterator[Permission]:
    ContentType.objects.clear_cache()  # `flush` deletes the cached rows
    for model in app_config.get_models():
        options = model._meta
        content_type = ContentType.objects.get_for_model(model, for_concrete_model=False)
        defaults = [
            (f"{action}_{options.model_name}", f"Can {action} {options.verbose_name}")
            for action in options.default_permissions
        ]
        for codename, name in [*defaults, *options.permissions]:
            permission, is_created = Permission.objects.get_or_create(
                content_type=content_type, codename=codename, defaults={"name": name}
            )
            if is_created:
                yield permission
