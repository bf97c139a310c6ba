"""More right answers for fewer tokens, at a known cost, with a truthful verdict."""
