"""Published corpora."""
