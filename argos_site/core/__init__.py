"""Utilities that need no model and no other part of Argos."""
