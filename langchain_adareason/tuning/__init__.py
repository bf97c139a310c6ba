"""`tune`: the graph's default preset."""
