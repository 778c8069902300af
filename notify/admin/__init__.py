from notify.admin import archive, channels, incidents, order_notifications

__all__ = ["archive", "channels", "incidents", "order_notifications"]
