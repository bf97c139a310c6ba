"""Our optimisers against DSPy, GEPA and hand-made prompts, with one model, one grader and one budget."""
