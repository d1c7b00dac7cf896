"""All SQL of the shared database."""
