"""Explains why the mean target of two groups or periods differs."""
