"""Finding the events of a passage."""
