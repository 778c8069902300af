"""Bans and the allowlist."""
