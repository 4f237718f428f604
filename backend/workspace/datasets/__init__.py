"""Importing, browsing, exporting and deleting datasets."""
