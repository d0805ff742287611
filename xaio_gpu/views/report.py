"""The one-file HTML report. Python supplies data alone; the page's script puts every piece of it in as text."""

import base64
import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..files.writing import whole_file
from ..fitting import Fit
from ..results.explanation import Explanation
from ..version import __version__
from . import shapes

MOST_ROWS = 1000
_LONGEST_TEXT = 400


def _findings(fit: Fit, chance: pd.DataFrame | None) -> list[dict[str, Any]]:
    """Per feature, best first: its importance, its chance level, and its values' mean pushes."""
    table = (fit.overall.explainability() if chance is None else chance).to_dict("records")
    codings, strips = {coding.name: coding for coding in fit.history.codebook}, shapes.fitted_levels(fit.overall)
    found = []
    for line in table:
        coding, strip = codings[line["feature"]], strips[line["feature"]]
        found.append(
            {
                "name": str(coding.name),
                "importance": line["importance"],
                "chance": line.get("chance_level"),
                "above": line.get("above_chance"),
                "labels": strip.labels,
                "phrases": [None if code is None else coding.phrase(coding.labels[code]) for code in strip.codes],
                "shares": (strip.rows / strip.rows.sum()).tolist(),
                "means": strip.means.tolist(),
            }
        )
    return found


def _rows(shown: Explanation) -> list[dict[str, Any]]:
    form, found = shown._target, []
    for row, line in enumerate(shown.reason_codes(1).itertuples()):
        target = form.place(line.target)
        way = shapes.steps(shown._take(np.array([row])), target)
        reliability = None if way.residual is None else float(form.reliability(np.array(way.residual)))
        found.append(
            {
                "id": str(line.id),
                "target": target,
                "sentence": line.sentence,
                "reliability": reliability,
                **way._asdict(),
            }
        )
    return found


def _study(study: Any) -> dict[str, Any]:
    lines = study.importances.itertuples(index=False)
    cells = [[str(name), *("" if np.isnan(x) else f"{x:.4g}" for x in figures)] for name, *figures in lines]
    return {"verdict": study.verdict, "heads": list(study.importances), "lines": cells, "notes": study.notes}


def _brief(value: Any) -> Any:
    """Data for the page, with no more digits and no longer text than it can show."""
    if isinstance(value, dict):
        return {key: _brief(part) for key, part in value.items()}
    if isinstance(value, list):
        return [_brief(part) for part in value]
    if isinstance(value, float):
        return float(f"{value:.13g}" if abs(value) > 1000 else f"{value:.6g}")
    return value[:_LONGEST_TEXT] + "…" if isinstance(value, str) and len(value) > _LONGEST_TEXT else value


def write(path: Path, fit: Fit, chance: pd.DataFrame | None, shown: Explanation, study: Any) -> None:
    """Write the page, in one step."""
    form = fit.history.target
    game = fit.history.game
    settings = {
        "Engine": fit.settings.engine + (f", strength {game.prior.strength:g}" if game.prior else ""),
        "Features explained": f"{game.width}, of {len(fit.overall.candidates)} candidates",
        "Rows fitted": f"{int(game.count.sum()):,}",
        "Rows summed up": f"{int(fit.overall.summary.frequency[0].sum()):,}",
        "Back end": fit.backend,
        "Version": f"xaio_gpu {__version__}",
    }
    data = {
        "title": form.title(None),
        "classes": [form.title(target) for target in range(len(form.names))],
        "usual": form.place(None),
        "numeric": form.kind == "numeric",
        "base": fit.history.base_values.tolist(),
        "features": _findings(fit, chance),
        "rows": _rows(shown),
        # Of a column that was not explained, the page holds the name and the fate, but nothing of its values.
        "columns": [
            [str(line.column), line.role, line.action, line.detail if line.role in ("feature", "target") else ""]
            for line in fit.preparation
        ],
        "settings": list(map(list, settings.items())),
        "study": study and _study(study),
    }
    page, script = (Path(__file__).with_name(name).read_text(encoding="utf-8") for name in ("report.html", "report.js"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    before, after = page.replace("{{digest}}", digest).replace("{{script}}", script).split("{{data}}")
    text = json.dumps(_brief(data), separators=(",", ":"), ensure_ascii=False, allow_nan=False).replace("<", "\\u003c")
    with whole_file(path) as staged:
        staged.write_bytes((before + text + after).encode(errors="replace"))
