"""One run: its task, its trials and their journal, the verdict, and the results."""
