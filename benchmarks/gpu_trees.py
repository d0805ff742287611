"""Tree SHAP on the GPU and on the CPU, with a check of their bits: python -m benchmarks.gpu_trees"""

from functools import partial

import numpy as np
from sklearn import ensemble

from xaio_gpu import TreeExplainer

from . import gpu_cases
from .measure import duration, heading, line, ratio, timings
from .tree_shap import rows_and_target


def values_of(explainer: TreeExplainer, rows: object) -> np.ndarray:
    return explainer.explain(rows).values


def main() -> int:
    _, small = gpu_cases.start(__doc__)
    rows, trees, training_rows = (100, 2, 60) if small else (10**6, 100, 5000)
    x, y = rows_and_target(rows, 13)
    shallow = ensemble.RandomForestRegressor(trees, max_depth=6, n_jobs=-1).fit(x[:training_rows], y[:training_rows])
    unpruned = ensemble.RandomForestRegressor(trees, n_jobs=-1).fit(x[:training_rows], y[:training_rows])
    findings = gpu_cases.Findings()
    heading("Tree SHAP, with the forest's own `predict` as the check", "Rows", "GPU", "CPU", "Times faster")
    for title, model, explained, background in [
        ("depth 6", shallow, x, None),
        ("depth 6, with a background", shallow, x[: rows // 10], x[: 10 * trees]),
        ("unpruned", unpruned, x[: rows // 100], None),
    ]:
        with findings.noting(title):
            explainers = [TreeExplainer(model, background=background, backend=backend) for backend in ("cuda", "cpu")]
            jobs = [partial(values_of, explainer, explained) for explainer in explainers]
            np.testing.assert_array_equal(*(job() for job in jobs))
            gpu, cpu = timings(*jobs, seconds=0.5)
            line(title, f"{len(explained):,}", duration(gpu), duration(cpu), f"{ratio(cpu, gpu):.1f}")
    return findings.exit_status


if __name__ == "__main__":
    raise SystemExit(main())
