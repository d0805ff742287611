"""The combinations of feature values whose target differs most from that of the other rows.

`search.py` proposes candidates, `confirming.py` tests and measures them, and `segment_table.py` runs both on a fit.
"""
