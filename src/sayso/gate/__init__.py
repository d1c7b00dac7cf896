"""The only place where a tool runs."""
