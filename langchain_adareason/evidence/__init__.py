"""What a run has found out: its trials, the program's prompts, and the examples that each can show."""
