import json
from typing import Any

from django.db import migrations

ACTIONS = {1: "Created", 2: "Changed", 3: "Deleted"}


def get_new_values(change_message: str) -> dict[str, Any]:
    """Django's log has the names of the changed fields, or free text, but no values."""
    if not change_message.startswith("["):
        return {"note": change_message} if change_message else {}
    field_names = [name for part in json.loads(change_message) for name in part.get("changed", {}).get("fields", [])]
    return {"changed fields": field_names} if field_names else {}


def copy_admin_log(apps: Any, schema_editor: Any) -> None:
    AuditEntry, alias = apps.get_model("argos_site", "AuditEntry"), schema_editor.connection.alias
    log_entries = apps.get_model("admin", "LogEntry").objects.using(alias).select_related("user", "content_type")
    entries = [
        AuditEntry(
            performed_at=entry.action_time,
            performed_by=entry.user.username,
            interface="admin",
            action=ACTIONS[entry.action_flag],
            record_type=f"{entry.content_type.app_label}.{entry.content_type.model}" if entry.content_type else "",
            record_id=entry.object_id or "",
            record_label=entry.object_repr,
            new_values=get_new_values(entry.change_message),
        )
        for entry in log_entries.order_by("pk")
    ]
    AuditEntry.objects.using(alias).bulk_create(entries, batch_size=500)


class Migration(migrations.Migration):
    dependencies = [
        ("argos_site", "0005_audit_entry"),
        ("admin", "0003_logentry_add_action_flag_choices"),
        ("auth", "0012_alter_user_first_name_max_length"),
        ("contenttypes", "0002_remove_content_type_name"),
    ]
    operations = [migrations.RunPython(copy_admin_log, migrations.RunPython.noop)]
