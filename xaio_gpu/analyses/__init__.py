"""The questions after a ranking: which segments stand out, why two groups differ, and what has drifted."""
