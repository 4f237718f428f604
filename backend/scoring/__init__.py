"""Metrics: pure functions of stored labels."""
