"""The learner of the `direct` and `smoothed` engines: a sum of small tables on the link's scale.

`learner.py` has the sequence. docs/learning.md describes it for a statistician.
"""
