"""From values per pattern to what the user reads."""
