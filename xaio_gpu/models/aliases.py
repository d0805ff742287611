"""Type aliases for the objects of other libraries, which share no base class and so are all `Any`."""

from typing import Any, TypeAlias

Model: TypeAlias = Any
"""A scikit-learn-style estimator or pipeline, XGBoost's or LightGBM's own Booster, or a function of the rows."""

PipelineStep: TypeAlias = Any
"""A part of a pipeline: a transformer, the estimator at its end, "drop", "passthrough" or None."""

ModelInput: TypeAlias = Any
"""Rows as a model takes them: a frame (pandas, Polars, PyArrow, cuDF), an array (NumPy, CuPy) or a sparse matrix."""

PerRow: TypeAlias = Any
"""One entry for each row, such as a target or a model's output: a list, or any library's column or array."""
