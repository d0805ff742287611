"""Finds the combinations of values whose target differs most from the rest."""
