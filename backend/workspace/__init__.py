"""Datasets, runs, annotation and jobs: the only code that calls the database."""
