"""The local model: its speed, its memory, and what 8 bits cost in accuracy."""
