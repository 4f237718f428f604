"""The formats of other annotation tools."""
