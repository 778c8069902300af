from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("warehouse", "0001_initial")]

    operations = [
        migrations.RemoveConstraint("shipment", "our_order_ships_once"),
        migrations.RenameField("shipment", "decided_at", "closed_at"),
        migrations.RenameField("shipment", "decided_by", "closed_by"),
        migrations.RenameField("shipment", "is_ours", "is_local_order"),
        migrations.AlterField("shipment", "is_local_order", models.BooleanField("local order")),
        migrations.AddConstraint(
            "shipment",
            models.UniqueConstraint(
                fields=["order_id"], condition=models.Q(is_local_order=True), name="unique_local_order_id"
            ),
        ),
    ]
