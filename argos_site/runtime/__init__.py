"""Background loops, periodic jobs, counters, heartbeats and diagnostics."""
