"""Per-process caches of small tables."""
