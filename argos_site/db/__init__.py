"""Bulk SQL, locks and batching, on PostgreSQL and SQLite."""
