"""Keeps refunds and disputes in agreement with Stripe. `orders.lifecycle.refunds` has the use cases."""
