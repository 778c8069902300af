"""The implementations of `EventBus`."""
