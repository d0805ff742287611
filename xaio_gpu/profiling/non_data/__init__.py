"""The search for the rows of a table that are not data: totals, repeated headers, and rows of units."""
