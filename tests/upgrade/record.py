"""Record the fixtures of the upgrade test by running a release of Argos.

    python -m tests.upgrade.record PATH_OF_THE_RELEASES_ARGOS_EXECUTABLE tests/upgrade/format_1

The `argos shell` snippets use the module and table names of the first release, which wrote format_1.
Never record format_1 with a later version. Every key and password in the output is disposable.
"""

import argparse
import json
import shutil
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from orders.payments.sandbox import SandboxAuthorizer
from tests.support.receivers import run_webhook_server
from tests.support.servers import create_temporary_database, create_temporary_vhost
from tests.support.waiting import wait_until
from tests.upgrade import snapshots
from tests.upgrade.installation import AdminClient, Installation, find_free_port

PASSWORD = "disposable upgrade password"
APPROVED_CARD, DECLINED_CARD, FAILING_CARD = "4000-0000-0000-4242", "4000-0000-0000-0402", "4000-0000-0000-0500"
RECEIPTS_QUEUE = "argos.orders.receipts.queue"
PEER_ORDER = {"orderId": 9001, "shoppingCartId": 9002, "items": [{"productId": 9003, "quantity": 2}]}
IMPORT_FILES = {
    "shopify": "Handle,Title,Option1 Value,Variant Price,Variant Inventory Qty\nshirt,Shirt,Large,19.90,12\n",
    "woocommerce": "ID,Type,SKU,Name,Regular price,Stock,Sold individually?\n71,simple,,Café poster,7.50,8,1\n",
}
SETTINGS_MODULE = """
import json, os
from argos_site.settings import *
ARGOS_RETRY_SECONDS = json.loads(os.environ.get("RETRY_SECONDS", "[64]"))
"""
CREATE_STAFF = f"""
from argos_site.keys import revoke_api_keys
revoke_api_keys(key_ids=[ApiKey.objects.get(name="revoked").pk])
User.objects.create_superuser("superuser", password={PASSWORD!r})
for name in ("support", "warehouse", "auditor"):
    user = User.objects.create_user(name, password={PASSWORD!r}, is_staff=True)
    user.groups.set(Group.objects.filter(name__iexact=name))
user.user_permissions.set(
    Permission.objects.filter(codename__startswith="view_").exclude(content_type__app_label="auth")
)
"""


class Recorder:
    def __init__(self, argos, directory):
        self.argos = argos
        self.directory = directory
        self.has_broker = "ARGOS_BROKER_URL" in argos.environment
        self.manifest = {"password": PASSWORD, "import_files": IMPORT_FILES, "carts": {}, "sales": {}}

    def record_scenario(self):
        scopes = {"admin": "admin", "sell": "sell", "revoked": "admin"}
        keys = self.manifest["api_keys"] = {
            name: self.argos.run_command("create_api_key", name, "--scope", scope) for name, scope in scopes.items()
        }
        self.run_python(CREATE_STAFF)
        with self.argos.run_server(keys["admin"]) as shop:
            self.record_catalogue(shop)
            self.record_orders(shop)
            self.record_bans_and_alerts(shop)
            self.record_admin_changes()
            all_queues = ",".join(shop.get("/bus/status").json()["queues"])
        no_broker = {"ARGOS_BROKER_URL": f"amqp://127.0.0.1:{find_free_port()}"}
        # The in-memory bus has no queues, so there the "queued" messages stay in the outbox.
        no_receipts = {"ARGOS_SKIP_QUEUES": RECEIPTS_QUEUE} if self.has_broker else {}
        no_consumers = {"ARGOS_SKIP_QUEUES": all_queues} if self.has_broker else no_broker
        with self.argos.run_server(keys["admin"], **no_receipts, RETRY_SECONDS="[]") as shop:
            self.record_dead_letters(shop)
        with self.argos.run_server(keys["admin"], **no_receipts) as shop:
            self.check_out(shop, "retrying", APPROVED_CARD)
            wait_until(lambda: "retrying in 64 s" in self.argos.log_path.read_text())
        self.rename_table("unavailable_shipment", "warehouse_shipment")
        with self.argos.run_server(keys["admin"], **no_consumers) as shop:
            self.record_queued_messages(shop)
        with self.argos.run_server(keys["admin"], **no_broker) as shop:
            self.check_out(shop, "outbox", APPROVED_CARD)
            self.sell(shop, "outbox", quantity=60, address="203.0.113.61")
            self.record_listings(shop)
        self.manifest["recorded_at"] = datetime.now(UTC).isoformat(timespec="seconds")

    def record_catalogue(self, shop):
        for name, content in IMPORT_FILES.items():
            (self.directory / f"{name}.csv").write_text(content)
            self.argos.run_command("import_products", str(self.directory / f"{name}.csv"))
        self.manifest["limited_product_id"] = shop.add_product(name="Limited print", maxPerOrder=2)
        self.manifest["deleted_product_id"] = shop.add_product(name="Deleted")
        self.sell(shop, "idempotent", quantity=3, address="203.0.113.3")

    def record_orders(self, shop):
        self.check_out(shop, "open")
        self.check_out(shop, "declined", DECLINED_CARD)
        self.check_out(shop, "declined_then_paid", DECLINED_CARD, APPROVED_CARD)
        for name in ("unknown_charged", "unknown_not_charged"):
            self.check_out(shop, name, FAILING_CARD)
        for name in ("placed", "to_cancel", "shipped", "cancelled"):
            self.check_out(shop, name, APPROVED_CARD)
        for name, action in {"shipped": "ship", "cancelled": "cancel"}.items():
            shipment = self.wait_for_shipment(shop, self.manifest["carts"][name]["order_id"])
            shop.post(f"/warehouse/shipments/{shipment['id']}/{action}").raise_for_status()
        self.publish("order.exchange", "order.world.placed", json.dumps(PEER_ORDER))
        self.manifest["peer_order_id"] = self.wait_for_shipment(shop, PEER_ORDER["orderId"])["order_id"]

    def record_bans_and_alerts(self, shop):
        week = {"seconds": 7 * 86_400, "reason": "recorded"}
        for path, target in [
            ("/sentinel/bans", "192.0.2.0/25"),
            ("/sentinel/bans", "2001:db8::1"),
            ("/sentinel/bans", "192.0.2.200"),
            ("/sentinel/allowlist", "192.0.2.7"),
            ("/notify/silences", "203.0.113.99"),
        ]:
            shop.post(path, json={"target": target, **week}).raise_for_status()
        shop.delete("/sentinel/bans/192.0.2.200").raise_for_status()
        self.publish_alert("Undelivered Alert", "HIGH", "203.0.113.20")
        self.publish_alert("Acknowledged Alert", "CRITICAL", "203.0.113.21")
        [alert] = wait_until(lambda: shop.list_items("/notify/alerts", type="Acknowledged Alert"))
        shop.post(f"/notify/incidents/{alert['incident_id']}/acknowledge").raise_for_status()

    def record_admin_changes(self):
        menus = self.manifest["menus"] = {}
        for username in ("support", "warehouse", "auditor", "superuser"):
            with AdminClient(self.argos.url) as admin:
                admin.log_in(username, PASSWORD)
                menus[username] = list(admin.get_menu())
                session_id = admin.cookies["sessionid"]
        self.manifest["superuser_session_id"] = session_id
        with AdminClient(self.argos.url, cookies={"sessionid": session_id}) as admin:
            admin.get("/admin/sentinel/rulesetting/").raise_for_status()
            rule = {"mode": "enforcing", "action": "ban", "threshold": 2, "window": 600, "ban_seconds": 3600}
            admin.submit_form("/admin/sentinel/rulesetting/impossible_5Fquantities/change/", **rule)
            admin.submit_form("/admin/notify/channel/json/change/", least_level=2, hourly_cap=7731)

    def record_dead_letters(self, shop):
        """Leave the shipments table renamed, so that the consumer of order_queue fails."""
        self.wait_for_shipment(shop, self.check_out(shop, "receipt_queued", APPROVED_CARD))
        self.publish("alert.exchange", "argos.alert.high", "malformed body")
        self.publish("shop.exchange", "shop.event.unbound", '{"unroutable": "body"}')
        self.rename_table("warehouse_shipment", "unavailable_shipment")
        self.check_out(shop, "dead_lettered", APPROVED_CARD)
        wait_until(lambda: shop.get("/bus/status").json()["queues"]["order_queue"]["dead"])
        rows = [line.split() for line in self.argos.run_command("dead_letters", "list").splitlines()[1:]]
        self.manifest["dead_letter_ids"] = {queue: letter_id for letter_id, queue, *_ in rows}

    def record_queued_messages(self, shop):
        self.check_out(shop, "queued", APPROVED_CARD)
        self.sell(shop, "queued", quantity=60, address="203.0.113.60")
        self.publish("order.exchange", "order.world.placed", json.dumps(PEER_ORDER))  # a duplicate
        self.publish_alert("Queued Alert", "LOW", "203.0.113.22")
        self.publish_alert("Silenced Alert", "HIGH", "203.0.113.99")
        if self.has_broker:
            wait_until(lambda: self.run_python("print(OutboxMessage.objects.count())") == "0")

    def record_listings(self, shop):
        shop.delete(f"/orders/products/{self.manifest['deleted_product_id']}").raise_for_status()
        paths = ["/orders/products", "/orders/orders", "/warehouse/shipments", "/sentinel/bans", "/sentinel/allowlist"]
        paths += ["/notify/alerts", "/notify/incidents", "/notify/silences"]
        self.manifest["listings"] = {path: shop.list_items(path) for path in paths}
        for cart in self.manifest["carts"].values():
            cart["response"] = shop.get(cart["path"]).json()
        self.manifest["product_export"] = self.argos.run_command("export_products")

    def check_out(self, shop, name, *cards):
        """Fill a cart with 2 of a new product's 100 units, try each of `cards`, and return the order id."""
        product_id = shop.add_product(name=f"Product for {name} cart", stock=100)
        path = shop.create_cart({product_id: 2})
        for card in cards:
            shop.checkout(path, f"4000-0000-{product_id:04}-{card[-4:]}", country="DE")
        order_id = (shop.get(path).json()["order"] or {}).get("order_id")
        self.manifest["carts"][name] = {"path": path, "product_id": product_id, "order_id": order_id}
        return order_id

    def sell(self, shop, name, *, quantity, address):
        product_id = shop.add_product(name=f"Product for {name} sale", stock=100)
        headers = {"Authorization": f"Bearer {self.manifest['api_keys']['sell']}", "Idempotency-Key": name}
        shop.sell(product_id, quantity, address, headers).raise_for_status()
        self.manifest["sales"][name] = {"product_id": product_id, "address": address}

    def wait_for_shipment(self, shop, order_id):
        return wait_until(lambda: shop.list_items("/warehouse/shipments", order_id=order_id))[0]

    def publish_alert(self, alert_type, severity, address):
        timestamp = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S}"
        body = {"type": alert_type, "severity": severity, "sourceIp": address, "timeStamp": timestamp}
        self.publish("alert.exchange", f"argos.alert.{severity.lower()}", json.dumps(body))

    def publish(self, exchange, routing_key, body):
        """Publish as another service does, with no message id and no headers."""
        self.run_python(
            "from argos_site.bus.outbox import Message, emit_messages\n"
            f"emit_messages([Message({exchange!r}, {routing_key!r}, {body.encode()!r})])"
        )

    def rename_table(self, old_name, new_name):
        statement = f"ALTER TABLE {old_name} RENAME TO {new_name}"
        self.run_python(f"from django.db import connection\nconnection.cursor().execute({statement!r})")

    def run_python(self, source):
        return self.argos.run_command("shell", "-v0", "-c", source)


def record_stack(executable, output_directory, **settings):
    output_directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as name, SandboxAuthorizer() as authorizer, run_webhook_server() as webhook:
        directory = Path(name)
        (directory / "recording_settings.py").write_text(SETTINGS_MODULE)
        webhook.status = 500  # every delivery stays pending
        argos = Installation(
            [executable],
            directory,
            PYTHONPATH=name,
            DJANGO_SETTINGS_MODULE="recording_settings",
            ARGOS_AUTHORIZER_URL=authorizer.url,
            ARGOS_NOTIFY_URLS=webhook.url,
            **settings,
        )
        recorder = Recorder(argos, directory)
        recorder.record_scenario()
        if settings:
            snapshots.dump_broker(settings["ARGOS_BROKER_URL"], output_directory)
            snapshots.dump_postgres(settings["DATABASE_URL"], output_directory)
        else:
            snapshots.dump_sqlite(directory / "data", output_directory)
        shutil.copyfile(directory / "data/secret_key", output_directory / "secret_key.txt")
        snapshots.write_json(output_directory / "manifest.json", recorder.manifest)


def record_fixtures():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("executable")
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--stack", choices=["embedded", "production"], help="record only this stack")
    arguments = parser.parse_args()
    if arguments.stack != "production":
        record_stack(arguments.executable, arguments.output_directory / "embedded")
    if arguments.stack != "embedded":
        with create_temporary_database() as database_url, create_temporary_vhost() as broker_url:
            settings = {"DATABASE_URL": database_url, "ARGOS_BROKER_URL": broker_url}
            record_stack(arguments.executable, arguments.output_directory / "production", **settings)


if __name__ == "__main__":
    record_fixtures()
