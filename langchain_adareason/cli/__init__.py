"""The `adareason` command."""
