"""The default engine's searches: features, edges, the prior, and how far to trust them.

They see only a bounded sample in main memory, in an order of its own, so every table of the same rows gets the same
answers, on any back end. docs/method.md gives the method.
"""
