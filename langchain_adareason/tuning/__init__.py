"""`tune`: adv-CoT writes the changes, and AdaReasoner chooses among them."""
