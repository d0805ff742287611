"""The one-file HTML report. Python supplies data alone; the page's script puts every piece of it in as text."""

import base64
import hashlib
import json
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..files.writing import whole_file
from ..prepare.bounds import FEWEST_ROWS
from ..results.explanation import Explanation
from ..results.fitted import Fit
from ..results.levels import fitted_levels
from ..results.phrases import phrase
from ..version import __version__
from .steps import steps

if TYPE_CHECKING:
    from ..models.study import Study

MOST_ROWS = 1000
_LONGEST_TEXT = 400

Record = dict[str, object]


def even_sample(explanation: Explanation, size: int) -> Explanation:
    """So many of its rows, in their order and in the classes' ratios."""
    by_class = np.argsort(explanation.classes, kind="stable")
    picks = np.linspace(0, len(explanation), min(size, len(explanation)), endpoint=False).astype(int)
    return explanation[np.sort(by_class[picks])]


def _findings(fit: Fit, chance: pd.DataFrame | None, fewest_rows: int) -> list[Record]:
    """Per feature, best first: its importance, its chance level, and its values' mean pushes."""
    ranking = fit.overall.explainability() if chance is None else chance
    codings = {coding.name: coding for coding in fit.history.codebook}
    levels_of = fitted_levels(fit.overall, fewest_rows)
    found: list[Record] = []
    for line in ranking.to_dict("records"):
        coding = codings[line["feature"]]
        levels = levels_of[line["feature"]]
        found.append(
            {
                "name": str(coding.name),
                "importance": line["importance"],
                "chance": line.get("chance_level"),
                "above": line.get("above_chance"),
                "labels": levels.labels,
                "phrases": [None if code is None else phrase(coding, coding.labels[code]) for code in levels.codes],
                "shares": (levels.rows / levels.rows.sum()).tolist(),
                "means": levels.means.tolist(),
            }
        )
    return found


def _rows(shown: Explanation, are_real: bool) -> list[Record]:
    form = shown.target
    found: list[Record] = []
    for row, line in enumerate(shown.reason_codes().itertuples()):
        if line.target is None:
            continue
        target = form.place(line.target)
        way = steps(shown[row], target)
        reliability = None if way.residual is None else float(form.reliability(np.array(way.residual)))
        found.append(
            {
                "id": str(line.id) if are_real else f"Example {row + 1}",
                "target": target,
                "sentence": line.sentence,
                "reliability": reliability,
                **way._asdict(),
            }
        )
    return found


def _study(study: "Study") -> Record:
    lines = study.importances.itertuples(index=False)
    cells = [[str(name), *("" if np.isnan(x) else f"{x:.4g}" for x in figures), why] for name, *figures, why in lines]
    return {"verdict": study.verdict, "heads": list(study.importances), "lines": cells, "notes": study.notes}


def _settings(fit: Fit) -> list[list[str]]:
    history = fit.history
    engine = fit.settings.engine
    if history.weight_name is not None:
        engine += f", with the rows weighted by {history.weight_name}"
    elif history.game.prior:
        engine += f", strength {history.game.prior.strength:g}"
    return [
        ["Engine", engine],
        ["Features explained", f"{history.game.width}, of {len(fit.overall.candidates)} candidates"],
        ["Rows fitted", f"{int(history.support.sum()):,}"],
        ["Rows summed up", f"{int(fit.overall.summary.frequency[0].sum()):,}"],
        ["Fit", history.origin.fit_id],
        ["Back end", fit.backend],
        ["Version", f"xaio_gpu {__version__}"],
    ]


def _columns(fit: Fit, hides_range: bool) -> list[list[str]]:
    """Of a column that was not explained, the page holds the name and the fate, but nothing of its values."""
    detailed = ["feature", "count", "weight", *([] if hides_range else ["target"])]
    return [
        [str(line.column), line.role, line.action, line.detail if line.role in detailed else ""]
        for line in fit.preparation
    ]


def _brief(value: object) -> object:
    """Data for the page, with no more digits and no longer text than it can show."""
    if isinstance(value, dict):
        return {key: _brief(part) for key, part in value.items()}
    if isinstance(value, list):
        return [_brief(part) for part in value]
    if isinstance(value, float):
        return float(f"{value:.13g}" if abs(value) > 1000 else f"{value:.6g}")
    return value[:_LONGEST_TEXT] + "…" if isinstance(value, str) and len(value) > _LONGEST_TEXT else value


def _page(data: Record) -> str:
    page, script = (Path(__file__).with_name(name).read_text(encoding="utf-8") for name in ("report.html", "report.js"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    before, after = page.replace("{{digest}}", digest).replace("{{script}}", script).split("{{data}}")
    text = json.dumps(_brief(data), separators=(",", ":"), ensure_ascii=False, allow_nan=False)
    return before + text.replace("<", "\\u003c") + after


def write(
    path: Path, fit: Fit, chance: pd.DataFrame | None, shown: Explanation, study: "Study | None", *, are_real: bool
) -> None:
    """Write the page, in one step."""
    form = fit.history.target
    # Where small patterns keep their targets, the figures for a rare value are those of its rows.
    is_a_rule = fit.settings.smoothed and fit.history.game.prior is None and form.kind == "classes"
    must_hide = fit.holds_targets and not is_a_rule and not are_real
    data: Record = {
        "title": form.title(None),
        "classes": [form.title(target) for target in range(len(form.names))],
        "usual": form.place(None),
        "numeric": form.kind == "numeric",
        "base": fit.history.base_values.tolist(),
        "features": _findings(fit, chance, FEWEST_ROWS if must_hide else 1),
        "rows": _rows(shown, are_real),
        "real": are_real,
        "columns": _columns(fit, hides_range=must_hide and form.kind == "numeric"),
        "settings": _settings(fit),
        "study": study and _study(study),
    }
    with whole_file(path) as staged:
        staged.write_bytes(_page(data).encode(errors="replace"))
