"""Answering yes/no questions about a passage."""
