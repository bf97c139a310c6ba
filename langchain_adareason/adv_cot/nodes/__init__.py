"""The graph's working nodes. Each changes the `Progress` of its `Workspace`, and names the next node."""
