"""Which events enable or block which."""
