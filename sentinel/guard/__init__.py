"""The check that every HTTP request passes."""
