"""Our two optimisers against DSPy and GEPA, on one endpoint, with the same examples, grader and budget."""
