"""The explanation of why the mean target differs between two groups or periods. Start at `explain_gap.py`."""
