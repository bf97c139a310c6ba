"""adv-CoT: learning the prompt, and a verifier that picks among answers."""
