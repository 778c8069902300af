import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Channel",
            fields=[
                ("name", models.CharField(max_length=50, primary_key=True, serialize=False)),
                (
                    "least_level",
                    models.IntegerField(
                        choices=[(1, "MEDIUM"), (2, "HIGH"), (3, "CRITICAL")], default=1, verbose_name="least severity"
                    ),
                ),
                (
                    "hourly_cap",
                    models.IntegerField(
                        default=30,
                        help_text="An incident's first CRITICAL message goes out even beyond it.",
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(10000),
                        ],
                    ),
                ),
                ("failures", models.IntegerField(default=0, verbose_name="failures in a row")),
                ("last_error", models.TextField(blank=True)),
            ],
        ),
        migrations.CreateModel(
            name="Silence",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "type",
                    models.CharField(
                        blank=True, help_text="Such as DDoS Attack. Empty means any type.", max_length=200
                    ),
                ),
                (
                    "target",
                    models.CharField(
                        blank=True,
                        help_text="Or a range. Empty means any address.",
                        max_length=50,
                        verbose_name="address",
                    ),
                ),
                ("reason", models.CharField(blank=True, max_length=500)),
                ("expires_at", models.DateTimeField(db_index=True)),
                ("created_by", models.TextField()),
            ],
            options={
                "ordering": ["-id"],
            },
        ),
        migrations.CreateModel(
            name="Incident",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("type", models.CharField(max_length=200)),
                (
                    "level",
                    models.IntegerField(
                        choices=[(0, "LOW"), (1, "MEDIUM"), (2, "HIGH"), (3, "CRITICAL")],
                        default=0,
                        verbose_name="severity",
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[("open", "Open"), ("acknowledged", "Acknowledged"), ("resolved", "Resolved")],
                        default="open",
                        max_length=12,
                    ),
                ),
                ("opened_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("last_alert_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("alert_count", models.IntegerField(default=0, verbose_name="alerts")),
                ("told_count", models.IntegerField(default=0)),
                ("told_at", models.DateTimeField(null=True, verbose_name="last message")),
                ("updates_sent", models.IntegerField(default=0)),
                ("acknowledged_by", models.TextField(blank=True)),
                ("resolved_by", models.TextField(blank=True)),
                ("resolved_at", models.DateTimeField(null=True)),
            ],
            options={
                "ordering": ["-id"],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("resolved_at", None)), fields=("type",), name="one_incident_per_type"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("title", models.TextField()),
                ("notice", models.JSONField()),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("sent", "Sent"),
                            ("capped", "Held back by the cap"),
                            ("failed", "Given up"),
                        ],
                        default="pending",
                        max_length=10,
                    ),
                ),
                ("attempts", models.IntegerField(default=0)),
                ("error", models.TextField(blank=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("due_at", models.DateTimeField(default=django.utils.timezone.now, verbose_name="next attempt")),
                ("sent_at", models.DateTimeField(null=True)),
                (
                    "channel",
                    models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, to="notify.channel"),
                ),
                (
                    "incident",
                    models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, to="notify.incident"),
                ),
            ],
            options={
                "verbose_name_plural": "deliveries",
                "ordering": ["-id"],
                "indexes": [
                    models.Index(fields=["channel", "status", "created_at"], name="notify_deli_channel_d4e505_idx")
                ],
            },
        ),
        migrations.CreateModel(
            name="Alert",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("type", models.CharField(max_length=200)),
                ("severity", models.CharField(max_length=200)),
                ("source_ip", models.CharField(blank=True, max_length=200, verbose_name="address")),
                ("occurred_at", models.DateTimeField()),
                ("detail", models.TextField(blank=True)),
                ("link", models.TextField(blank=True)),
                ("was_silenced", models.BooleanField(default=False, verbose_name="silenced")),
                ("archived_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "incident",
                    models.ForeignKey(
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="alerts",
                        to="notify.incident",
                    ),
                ),
            ],
            options={
                "ordering": ["-occurred_at", "-id"],
                "indexes": [
                    models.Index(fields=["occurred_at", "id"], name="notify_aler_occurre_792955_idx"),
                    models.Index(fields=["type", "occurred_at", "id"], name="notify_aler_type_17bc0a_idx"),
                    models.Index(fields=["severity", "occurred_at", "id"], name="notify_aler_severit_3e0852_idx"),
                    models.Index(fields=["source_ip", "occurred_at", "id"], name="notify_aler_source__4a8157_idx"),
                ],
            },
        ),
    ]
