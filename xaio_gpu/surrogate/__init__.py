"""The learner of the `direct` and `smoothed` engines: a generalised additive model with interactions.

The model is a sum of small look-up tables on the link's scale. docs/learning.md describes it for a statistician. Start
at `learn` in `surrogate.py`, which chooses the link and runs the stages of `learner.py`.

| Stage | Modules |
|---|---|
| the sample and its evidence | `sample`, `sample_preparation`, `redundancy`, `outliers`, `duplicate_columns` |
| the parts of the model | `links`, `axes`, `grids`, `terms`, `design`, `main_effects`, `families` |
| fitting and testing | `penalised_fit`, `significance`, `marginal`, `pruning`, `formula` |
| the searches | `cut_off_search`, `cut_offs`, `interactions`, `boosting`, `tree_tables` |
| after the fit | `rounding`, `display_bins`, `omissions`, `fidelity` |

A *score* is the linear predictor, on the link's scale. A *z score* is a test statistic, as a standard normal deviate.
A column's *position* is its offset in `Sample.candidates`.

The results must have the same bits on every machine, so never reorder the arithmetic. The learner works in floats, but
always on the host, and on the same records in the order of their hashes. Whatever reaches a table goes through
`algebra.py` and `portable_math.py` in `backends/`. A figure that only decides between choices may use NumPy's own
linear algebra and logarithm, and is mostly rounded before it is compared. That is why `round` is called so often.
"""
