"""The coding tools."""
