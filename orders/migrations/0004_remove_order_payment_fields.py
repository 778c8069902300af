from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("orders", "0003_split_orders")]

    operations = [
        migrations.RemoveIndex("order", "refunds_due"),
        *(
            migrations.RemoveField("order", name)
            for name in ("refund", "card_fingerprint", "card_last_four", "payment_key", "settled_by")
        ),
    ]
