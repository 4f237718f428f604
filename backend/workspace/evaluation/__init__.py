"""Scoring runs, comparing them and studying their errors."""
