"""Base classes and helpers for the apps' admin pages and dashboard panels."""
