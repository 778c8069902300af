"""The detection rules, and what happens when one is violated."""
