"""The one parser of numbers, dates, durations and labels, for files and frames alike."""
