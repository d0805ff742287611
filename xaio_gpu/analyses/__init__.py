"""The analyses that go beyond a ranking of features: segments, gaps, drift and fairness.

Each reduces the rows to a few integer sums, and works on those alone. Segments and gaps use the `Moments` of patterns
and cohorts, drift counts the new rows by code, and fairness counts them by group, truth and prediction.
"""
