from importlib import import_module

from django.apps import AppConfig


class OrdersConfig(AppConfig):
    name = "orders"
    menu = {
        "product": "inventory_2",
        "drop": "local_activity",
        "order": "receipt_long",
        "stockmovement": "swap_vert",
        "orderevent": "history",
        "eusale": "euro",
        "blockedcard": "credit_card_off",
    }
    roles = {
        "Support": ["view_product", "view_drop", "view_order", "change_order", "view_stockmovement", "view_orderevent"],
        "Warehouse": ["view_product", "view_stockmovement"],
    }

    def ready(self) -> None:
        import_module("orders.checkout.buyer_activity")  # connects its receivers
