from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="DeadLetter",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
            ],
            options={
                "managed": False,
                "default_permissions": ["view", "change"],
            },
        ),
        migrations.CreateModel(
            name="HandledMessage",
            fields=[
                ("key", models.BinaryField(primary_key=True, serialize=False)),
                ("handled_at", models.DateTimeField(db_index=True)),
            ],
        ),
        migrations.CreateModel(
            name="OutboxMessage",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("message_id", models.TextField()),
                ("exchange", models.TextField()),
                ("routing_key", models.TextField()),
                ("body", models.BinaryField()),
                ("headers", models.TextField()),
                ("created_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Reading",
            fields=[
                ("name", models.CharField(max_length=300, primary_key=True, serialize=False)),
                ("value", models.BigIntegerField()),
            ],
        ),
        migrations.CreateModel(
            name="Suspect",
            fields=[
                ("key", models.BinaryField(primary_key=True, serialize=False)),
                ("strikes", models.IntegerField()),
                ("struck_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="ParkedMessage",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("place", models.CharField(max_length=255)),
                ("due_at", models.DateTimeField()),
                ("message", models.BinaryField()),
            ],
            options={
                "indexes": [models.Index(fields=["place", "due_at"], name="bus_parkedm_place_a9cabc_idx")],
            },
        ),
    ]
