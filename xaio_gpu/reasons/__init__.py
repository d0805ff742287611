"""Shapley values in words: reason codes, approved wording, flags and the sentences of `Why`."""
