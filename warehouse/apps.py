from django.apps import AppConfig


class WarehouseConfig(AppConfig):
    name = "warehouse"
    menu = {"shipment": "local_shipping", "producttotal": "checklist", "catalogueitem": "shelves"}
    roles = {"Warehouse": ["view_shipment", "change_shipment", "view_producttotal", "view_catalogueitem"]}
