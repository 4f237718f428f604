"""Model engines: text in, text or scores out."""
