"""AdaReasoner: learning how to ask each question."""
