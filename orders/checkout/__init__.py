"""Carts, and paying for them."""
