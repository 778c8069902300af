"""Sending notifications to the people on call."""
