"""The fitted engines: how each is fitted, how it explains rows, and its global importance and diagnostics.

`direct` and `smoothed` give a `TableEngine`, and LIDE gives a `PatternEngine`.
"""
