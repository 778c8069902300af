from django.http import HttpRequest
from ninja import Router

from orders.payments.stripe_webhooks import receive_stripe_event

router = Router(tags=["payments"])


@router.post("/orders/stripe/webhook", response=dict[str, bool])
def receive_webhook(request: HttpRequest) -> dict[str, bool]:
    """For Stripe, which signs each event with STRIPE_WEBHOOK_SECRET."""
    receive_stripe_event(body=request.body, signature=request.headers.get("Stripe-Signature", ""))
    return {"received": True}
