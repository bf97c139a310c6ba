"""What a policy knows of a question."""
