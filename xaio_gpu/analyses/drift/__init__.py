"""Drift: how new rows differ from the fitted ones, what that does to the expected target, and whether the fit holds."""
