from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("orders", "0013_upload_preview"),
    ]

    operations = [
        migrations.AddField(
            model_name="product",
            name="is_drafted_by_import",
            field=models.BooleanField(db_default=False, default=False, editable=False),
        ),
    ]
