"""Graph exports."""
