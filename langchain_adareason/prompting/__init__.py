"""How a request is changed: edits, and the one function that applies them."""
