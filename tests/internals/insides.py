"""The way into a fitted explainer."""


def fit_of(explainer):
    """The insides, for the few tests of what no result shows."""
    return explainer._fitted.fit
