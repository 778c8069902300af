from typing import Any

from django.db import migrations, models

# Release 0.1.0 stored its defaults when the Rules page was opened: action, threshold and window.
RELEASED_DEFAULTS = {
    "purchase_flood": ("ban", 50, 10),
    "request_rate": ("throttle", 300, 10),
    "throttled_flood": ("ban", 300, 10),
    "credential_guessing": ("ban", 10, 300),
    "client_declines": ("ban", 15, 600),
    "cart_declines": ("ban", 4, 600),
    "card_declines": ("ban", 4, 600),
    "shop_declines": ("alert", 50, 600),
    "client_scalping": ("alert", 50, 3600),
    "card_scalping": ("alert", 10, 3600),
    "stock_share": ("alert", 30, 600),
    "impossible_quantities": ("ban", 20, 60),
}


def mark_edited_rules(apps: Any, schema_editor: Any) -> None:
    settings = apps.get_model("sentinel", "RuleSetting").objects.using(schema_editor.connection.alias)
    settings.update(is_edited=True)
    for name, (action, threshold, window) in RELEASED_DEFAULTS.items():
        settings.filter(
            name=name, mode="enforcing", action=action, threshold=threshold, window=window, ban_seconds=600
        ).update(is_edited=False)


class Migration(migrations.Migration):
    dependencies = [("sentinel", "0003_blocked_cards")]

    operations = [
        migrations.AddField("detection", "rule_revision", models.BigIntegerField(db_default=0, editable=False)),
        migrations.AddField("rulesetting", "revision", models.BigIntegerField(db_default=0, editable=False)),
        migrations.AddField(
            "rulesetting", "is_edited", models.BooleanField("edited", db_default=False, editable=False)
        ),
        migrations.RunPython(mark_edited_rules, migrations.RunPython.noop),
    ]
