from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [
        ("sentinel", "0004_rule_revisions"),
    ]

    operations = [
        migrations.AlterModelOptions(
            name="allowedaddress",
            options={"ordering": ["-id"], "verbose_name_plural": "allowed addresses"},
        ),
    ]
