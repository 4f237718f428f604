"""Sentences, spans and windows of a passage."""
