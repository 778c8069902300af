from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("bus", "0001_initial")]

    operations = [
        migrations.RemoveIndex("ParkedMessage", "bus_parkedm_place_a9cabc_idx"),
        migrations.RenameModel("ParkedMessage", "StoredMessage"),
        migrations.RenameField("StoredMessage", "place", "queue_name"),
        migrations.AddIndex(
            "StoredMessage", models.Index(fields=["queue_name", "due_at"], name="stored_message_queue_due")
        ),
        migrations.RenameModel("Suspect", "DeliveryAttempt"),
        migrations.RenameField("DeliveryAttempt", "strikes", "crash_count"),
        migrations.RenameField("DeliveryAttempt", "struck_at", "first_attempted_at"),
        migrations.RenameModel("Reading", "MonitorSample"),
    ]
