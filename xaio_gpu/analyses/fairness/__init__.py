"""The measurements behind `Fairness`: how a prediction treats the groups of sensitive attributes.

`audit.py` codes the attributes, the truth and the prediction, and counts their combinations in one pass. Every rate
comes from those counts. Only correlations, proxies and the explanation of a gap read the table again.
"""
