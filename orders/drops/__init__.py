"""Drops: timed sales with a limit per buyer."""
