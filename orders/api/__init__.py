from ninja import Router

from orders.api import blocked_cards, carts, drop_reports, drops, orders, products, refunds, stripe_webhook

router = Router()
for module in (products, drops, drop_reports, carts, orders, stripe_webhook, refunds, blocked_cards):
    router.add_router("", module.router)
