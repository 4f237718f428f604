"""Methods that put events in temporal order."""
