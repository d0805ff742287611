"""Chooses the features that are explained, and records what became of every column."""
