"""The arguments with which bench.sizes calls each API operation and command. The ids are those of bench.seed_data."""

from datetime import UTC, datetime, timedelta

from tests.support.draws import build_buyer
from tests.support.stripe_stand_in import send_webhook

YESTERDAY = str(datetime.now(UTC).date() - timedelta(days=1))
PATH_VALUES = {"product_id": 1, "drop_id": 1, "order_id": 777, "cart_id": 1_000_000_000_000_777}
REQUEST_HEADERS = {"/sentinel/check": {"X-Forwarded-Method": "GET", "X-Forwarded-Uri": "/orders/products"}}
QUERY_VALUES = {  # by parameter name, or by path and name
    "offset": 900,
    "since": f"{YESTERDAY}T00:00:00Z",
    "until": f"{YESTERDAY}T00:00:00Z",
    "email": "buyer777@example.com",
    "customer_id": 777,
    "product_id": 777,
    "order_id": 777,
    "country": "DE",
    "payment_reference": "pi_777",
    "reference": "1000000777",
    "type": "DDoS Attack",
    "severity": "HIGH",
    "address": "198.18.3.9",
    "limit": 1000,
    "/orders/orders status": "placed",
    "/notify/incidents status": "open",
    "/warehouse/shipments status": "waiting",
}

COMMAND_LINES = [
    *("accept_secret_key", "migrate", "doctor", "event_api_keys", "test_channels", "topology show"),
    *("allowlist list", "allowlist add 192.0.2.200", "allowlist remove 192.0.2.200"),
    *("bans list", "bans export", "bans add 203.0.113.200", "bans remove 203.0.113.200"),
    *("blocked_cards list", "blocked_cards add --order 778", "blocked_cards remove 10000000000007780123456789abcdef"),
    *("create_api_key sizes --scope read", "createsuperuser --noinput --username=second --email="),
    *("dead_letters list", "dead_letters discard --all", "erase_buyer buyer773@example.com", "reconcile"),
    *("export_alerts", "export_eu_sales", "export_orders", "export_orders --email buyer777@example.com"),
    "export_products",
]
FAULT_REPORTING_COMMANDS = {"doctor", "reconcile"}  # they exit with 1 for the seeded faults
OTHER_COMMANDS = {
    "serve": "timed as start-up",
    "import_products": "timed with concurrent sales",
    "copy_embedded_data": "timed on SQLite",
    "replay_log": "reads no database, and is timed by bench.log_replay",
    "run_consumers": "starts the same services as serve",
    "event_api_listener": "starts some of the same services as serve",
    "changepassword": "needs a terminal, and changes one row",
    "demo": "has its own data",
    "sandbox_authorizer": "reads no database",
}


def build_write_calls(shop, stripe):
    """Return a function for each API operation that writes, in the order in which to call them.

    It takes the round's index, prepares what the operation needs, and returns a function that sends the request.
    """

    def prepare(method, path, body=None):
        return lambda: shop.request(method, path, json=body)

    def prepare_checkout(index, product_id):
        cart, payment_method = shop.create_cart({product_id: 1}), stripe.create_payment_method()
        return lambda: shop.checkout_with_stripe(cart, payment_method, **build_buyer(f"-{product_id}-{index}"))

    def find_id(path, **parameters):
        return shop.list_items(path, limit=1, **parameters)[0]["id"]

    def prepare_incident(action):
        oldest_id = shop.list_items("/notify/incidents", status="open")[-1]["id"]  # the newest are conditions
        return prepare("POST", f"/notify/incidents/{oldest_id}/{action}")

    def prepare_shipment(action):
        return prepare("POST", f"/warehouse/shipments/{find_id('/warehouse/shipments', status='waiting')}/{action}")

    product = {"productName": "Mug", "productPrice": 1}
    drop = {"name": "Drop", "opens_at": f"{YESTERDAY}T00:00:00Z", "limit_per_buyer": 1, "mode": "first_come"}
    cart_path, checkout = "/shopping-carts/{cart_id}", "POST /shopping-carts/{cart_id}/checkout"
    return {
        "POST /orders/products": lambda n: prepare("POST", "/orders/products", product | {"productStock": 1}),
        "PUT /orders/products/{product_id}": lambda n: prepare("PUT", f"/orders/products/{10 + n}", product),
        "DELETE /orders/products/{product_id}": lambda n: prepare("DELETE", f"/orders/products/{2000 + n}"),
        "POST /orders/products/{product_id}/sell": lambda n: lambda: shop.sell(1),
        "POST /orders/drops": lambda n: prepare("POST", "/orders/drops", drop | {"product_ids": [2100 + n]}),
        "POST /shopping-cart": lambda n: prepare("POST", "/shopping-cart", {"customer_id": 1}),
        f"POST {cart_path}/addItem": lambda n: prepare(
            "POST", f"{shop.create_cart({})}/addItem", {"product_id": 1, "quantity": 1}
        ),
        f"PUT {cart_path}/items/{{product_id}}": lambda n: prepare(
            "PUT", f"{shop.create_cart({1: 1})}/items/1", {"quantity": 2}
        ),
        f"DELETE {cart_path}/items/{{product_id}}": lambda n: prepare("DELETE", f"{shop.create_cart({1: 1})}/items/1"),
        checkout: lambda n: prepare_checkout(n, 1),
        f"{checkout} in a drop": lambda n: prepare_checkout(n, 1002),
        f"{checkout} in a draw": lambda n: prepare_checkout(n, 1500),
        "POST /orders/orders/{order_id}/settle": lambda n: prepare(
            "POST", f"/orders/orders/{5 + n * 1000}/settle", {"was_charged": False}
        ),
        "POST /orders/orders/{order_id}/refund": lambda n: prepare("POST", f"/orders/orders/{102 + n}/refund", {}),
        "POST /orders/orders/{order_id}/refunds/{refund_id}/mark-made": lambda n: prepare(
            "POST", f"/orders/orders/{1 + n * 1000}/refunds/{1 + n * 50}/mark-made"
        ),
        "POST /orders/buyers/erase": lambda n: prepare(
            "POST", "/orders/buyers/erase", {"email": f"buyer{202 + n}@example.com"}
        ),
        "POST /orders/stripe/webhook": lambda n: (
            lambda: send_webhook(shop, "payment_intent.succeeded", {"id": "pi_777", "object": "payment_intent"})
        ),
        "POST /orders/blocked-cards": lambda n: prepare("POST", "/orders/blocked-cards", {"order_id": 5000 + n}),
        "DELETE /orders/blocked-cards/{fingerprint}": lambda n: prepare(
            "DELETE", f"/orders/blocked-cards/{10**15 + 1 + n}0123456789abcdef"
        ),
        "POST /sentinel/bans": lambda n: prepare("POST", "/sentinel/bans", {"target": f"203.0.113.{n}"}),
        "DELETE /sentinel/bans/{target}": lambda n: prepare("DELETE", f"/sentinel/bans/11.0.1.{2 * n}"),
        "POST /sentinel/allowlist": lambda n: prepare("POST", "/sentinel/allowlist", {"target": f"192.0.2.{210 + n}"}),
        "DELETE /sentinel/allowlist/{target}": lambda n: prepare("DELETE", f"/sentinel/allowlist/192.0.2.{1 + n}"),
        "POST /notify/incidents/{incident_id}/acknowledge": lambda n: prepare_incident("acknowledge"),
        "POST /notify/incidents/{incident_id}/resolve": lambda n: prepare_incident("resolve"),
        "POST /notify/silences": lambda n: prepare("POST", "/notify/silences", {"type": "Type 1", "seconds": 60}),
        "DELETE /notify/silences/{silence_id}": lambda n: prepare("DELETE", f"/notify/silences/{1 + n}"),
        "POST /warehouse/shipments/{shipment_id}/ship": lambda n: prepare_shipment("ship"),
        "POST /warehouse/shipments/{shipment_id}/cancel": lambda n: prepare_shipment("cancel"),
    }
