"""The alert archive, incidents and silences."""
