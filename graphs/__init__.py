"""Entry points for langgraph.json. The server brings its own checkpointer and store."""
