"""A fitted engine: what it keeps of the data, how it explains rows, and its global importance and diagnostics."""
