"""The analyses that follow a ranking: segments, gaps, drift and fairness."""
