"""The measurements behind `Fairness`: how a prediction treats the groups of sensitive attributes.

`audit_passes.py` codes the attributes, the truth and the prediction, and counts their combinations. Every rate and mean
comes from those counts. Only correlations, proxies and the explanation of a gap read the table again.
"""
