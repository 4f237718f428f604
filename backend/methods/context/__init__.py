"""Methods that find the times and places of events."""
