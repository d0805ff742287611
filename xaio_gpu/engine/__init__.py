"""From integer codes to Shapley values per pattern."""
