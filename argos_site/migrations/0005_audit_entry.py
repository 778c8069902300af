import django.core.serializers.json
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("argos_site", "0004_read_and_warehouse_scopes"),
    ]

    operations = [
        migrations.CreateModel(
            name="AuditEntry",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "performed_at",
                    models.DateTimeField(db_index=True, default=django.utils.timezone.now, verbose_name="when"),
                ),
                ("performed_by", models.TextField(verbose_name="who")),
                (
                    "interface",
                    models.CharField(
                        choices=[("admin", "Admin"), ("api", "API"), ("command", "Command")], max_length=10
                    ),
                ),
                ("action", models.TextField()),
                ("record_type", models.CharField(max_length=200)),
                ("record_id", models.TextField(blank=True)),
                ("record_label", models.TextField(verbose_name="record")),
                ("old_values", models.JSONField(default=dict, encoder=django.core.serializers.json.DjangoJSONEncoder)),
                ("new_values", models.JSONField(default=dict, encoder=django.core.serializers.json.DjangoJSONEncoder)),
                ("may_contain_addresses", models.BooleanField(default=True)),
            ],
            options={
                "verbose_name": "history entry",
                "verbose_name_plural": "history",
                "ordering": ["-performed_at", "-id"],
                "default_permissions": ["view"],
                "indexes": [
                    models.Index(fields=["record_type", "record_id"], name="audit_entry_record"),
                    models.Index(
                        condition=models.Q(("may_contain_addresses", True)),
                        fields=["performed_at"],
                        name="audit_entry_unerased",
                    ),
                ],
            },
        ),
    ]
