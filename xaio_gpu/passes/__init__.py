"""Questions put to a source. Each is "summarise a partition" and "merge summaries"."""
