"""Small helpers that every layer may use: option checks, statistics, number formatting, progress bars and locks."""
