"""Tables, the connection and migrations."""
