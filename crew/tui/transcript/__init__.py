"""A conversation on screen: from events to entries to lines."""
