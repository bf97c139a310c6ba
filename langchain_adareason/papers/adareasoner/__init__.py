"""AdaReasoner: learning which action to take for each question."""
