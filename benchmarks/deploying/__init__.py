"""The serving install beside the full one."""
