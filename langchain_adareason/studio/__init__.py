"""The graphs that a LangGraph server serves, besides the optimiser itself."""
