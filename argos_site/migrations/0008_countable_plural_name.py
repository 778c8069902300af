from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [
        ("argos_site", "0007_form_submission"),
    ]

    operations = [
        migrations.AlterModelOptions(
            name="auditentry",
            options={
                "default_permissions": ["view"],
                "ordering": ["-performed_at", "-id"],
                "verbose_name": "history entry",
                "verbose_name_plural": "history entries",
            },
        ),
    ]
