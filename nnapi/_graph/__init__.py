"""WebNN graphs as plain data, and the rules that make them valid."""
