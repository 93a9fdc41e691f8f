"""What every method knows of columns: names, roles, types, keys and results."""
