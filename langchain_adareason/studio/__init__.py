"""The graphs that a LangGraph server serves, besides the optimisers themselves."""
