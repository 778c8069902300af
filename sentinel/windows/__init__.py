"""Sliding-window counters, in the process or in Redis."""
