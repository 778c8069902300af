"""An app with one signed-event consumer, as a user would write it."""
