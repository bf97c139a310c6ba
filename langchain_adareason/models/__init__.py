"""Calling chat models: the gate, the wrapper base, provider differences and the local model."""
