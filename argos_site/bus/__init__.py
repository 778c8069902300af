"""The event bus: the only interface between the apps, and to other services. See docs/reference/events.md."""
