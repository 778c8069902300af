from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("notify", "0001_initial")]

    operations = [
        migrations.RenameField("incident", "told_count", "notified_alert_count"),
        migrations.RenameField("incident", "told_at", "notified_at"),
        migrations.RenameField("incident", "updates_sent", "update_count"),
        migrations.RenameField("channel", "least_level", "min_level"),
        migrations.RenameField("channel", "failures", "failure_count"),
        migrations.RenameField("delivery", "notice", "notification"),
        migrations.RenameField("delivery", "attempts", "attempt_count"),
        migrations.AlterField(
            "channel",
            "min_level",
            models.IntegerField("minimum severity", choices=[(1, "MEDIUM"), (2, "HIGH"), (3, "CRITICAL")], default=1),
        ),
        migrations.AlterField(
            "channel",
            "hourly_cap",
            models.IntegerField(
                default=30,
                validators=[MinValueValidator(0), MaxValueValidator(10_000)],
                help_text="An incident's first CRITICAL message is exempt from the cap.",
            ),
        ),
        migrations.AlterField("channel", "failure_count", models.IntegerField("consecutive failures", default=0)),
        migrations.AlterField("delivery", "attempt_count", models.IntegerField("attempts", default=0)),
        migrations.AlterField(
            "delivery",
            "status",
            models.CharField(
                max_length=10,
                choices=[
                    ("pending", "Pending"),
                    ("sent", "Sent"),
                    ("capped", "Over the hourly cap"),
                    ("failed", "Failed"),
                ],
                default="pending",
            ),
        ),
    ]
