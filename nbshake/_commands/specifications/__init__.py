"""One module per command. Each defines `SPECIFICATION`, and the registry discovers it."""
