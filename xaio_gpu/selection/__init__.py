"""The choice of the features that are explained, and the record of what became of every column."""
