from orders.admin import blocked_cards, drops, history, orders, products

__all__ = ["blocked_cards", "drops", "history", "orders", "products"]
