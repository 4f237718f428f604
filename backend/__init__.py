"""The backend: everything except the user interface and the database layer."""
