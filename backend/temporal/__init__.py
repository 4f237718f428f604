"""Reasoning over temporal links."""
