"""Creating, resuming, listing and managing runs."""
