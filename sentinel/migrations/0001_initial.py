import django.core.validators
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="AllowedAddress",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "target",
                    models.CharField(
                        db_index=True,
                        help_text="An address, or a range such as 203.0.113.0/24. An IPv6 address stands for its /64.",
                        max_length=50,
                    ),
                ),
                ("reason", models.CharField(blank=True, max_length=500)),
                ("expires_at", models.DateTimeField(null=True)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("created_by", models.TextField()),
            ],
            options={
                "verbose_name_plural": "allowlist",
                "ordering": ["-id"],
            },
        ),
        migrations.CreateModel(
            name="Ban",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "target",
                    models.CharField(
                        db_index=True,
                        help_text="An address, or a range such as 203.0.113.0/24. An IPv6 address stands for its /64.",
                        max_length=50,
                    ),
                ),
                ("rule", models.CharField(max_length=50)),
                (
                    "reference",
                    models.CharField(db_index=True, help_text="The refused client is shown this.", max_length=12),
                ),
                ("reason", models.TextField(blank=True)),
                ("evidence", models.JSONField(default=dict)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("created_by", models.TextField()),
                ("expires_at", models.DateTimeField(db_index=True)),
                ("lifted_by", models.TextField(blank=True)),
                ("revision", models.BigIntegerField(db_index=True)),
            ],
            options={
                "ordering": ["-id"],
            },
        ),
        migrations.CreateModel(
            name="RuleSetting",
            fields=[
                ("name", models.CharField(max_length=50, primary_key=True, serialize=False)),
                (
                    "mode",
                    models.CharField(
                        choices=[
                            ("enforcing", "Enforcing"),
                            ("shadow", "Shadow: only record what it would do"),
                            ("off", "Off"),
                        ],
                        max_length=10,
                    ),
                ),
                (
                    "action",
                    models.CharField(
                        choices=[
                            ("ban", "Ban, and alert"),
                            ("throttle", "Answer 429, and alert"),
                            ("alert", "Only alert"),
                        ],
                        max_length=10,
                    ),
                ),
                (
                    "threshold",
                    models.IntegerField(
                        help_text="This many pass, and the next does not.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(10000),
                        ],
                    ),
                ),
                (
                    "window",
                    models.IntegerField(
                        help_text="In seconds.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(86400),
                        ],
                    ),
                ),
                (
                    "ban_seconds",
                    models.IntegerField(
                        help_text="For a first offence.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(315360000),
                        ],
                    ),
                ),
            ],
            options={
                "verbose_name": "rule",
            },
        ),
        migrations.CreateModel(
            name="Detection",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("rule", models.CharField(max_length=50)),
                ("subject", models.TextField()),
                ("address", models.CharField(max_length=45)),
                (
                    "action",
                    models.CharField(
                        choices=[
                            ("ban", "Ban, and alert"),
                            ("throttle", "Answer 429, and alert"),
                            ("alert", "Only alert"),
                        ],
                        max_length=10,
                    ),
                ),
                ("was_enforced", models.BooleanField(verbose_name="enforced")),
                ("detail", models.TextField()),
                ("created_at", models.DateTimeField(auto_now_add=True, db_index=True)),
            ],
            options={
                "ordering": ["-id"],
                "indexes": [models.Index(fields=["subject", "rule"], name="sentinel_de_subject_acd086_idx")],
            },
        ),
    ]
