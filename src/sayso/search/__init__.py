"""Ranking and embeddings."""
