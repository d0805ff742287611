"""The passes over encoded rows: histograms, distinct patterns and samples."""
