"""Annotation in the workbench, in tasks and in reviews."""
