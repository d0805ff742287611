"""The rules that turn columns and targets into integers. Nothing here makes a pass over a table."""
