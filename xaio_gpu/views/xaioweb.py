"""The 11 JSON files that XAIoGraphs' viewer, XAIoWeb, reads."""

import itertools
import json
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..files.writing import whole_folder
from ..prepare.features import natural_key
from ..results.global_tables import descending
from ..results.local_tables import LocalTables
from .shapes import label_text

Records = list[dict[str, Any]]


def _bins(values: np.ndarray, count: int) -> np.ndarray:
    """The number, from 0, of each value's bin among equal ones that include their upper edge."""
    if not values.size or np.ptp(values) == 0:
        return np.full(values.shape, (count - 1) // 2)
    return np.clip(np.ceil(count * (values - values.min()) / np.ptp(values)) - 1, 0, count - 1).astype(int)


def _dense_rank(values: np.ndarray, tolerance: float) -> np.ndarray:
    order, rank = descending(values, tolerance, dense=True)
    return rank[np.argsort(order)]


def _value_texts(labels: np.ndarray) -> list[str]:
    """Floats get two decimals, unless that would make two of them one."""
    short = [f"{label:.2f}" if isinstance(label, float) else label_text(label) for label in labels]
    return short if len(set(short)) == len(short) else [label_text(label) for label in labels]


def _json_value(value: Any) -> Any:
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if isinstance(value, float) and np.isfinite(value):
        return round(value, 2)
    return value if isinstance(value, bool | int) else label_text(value)


def _keys(names: list[Hashable]) -> list[str]:
    """Features as keys. A space keeps one apart from a key of the format's, or from an earlier feature's."""
    keys: list[str] = []
    for key in map(str, names):
        while key in ("id", "target", "reliability", *keys):
            key += " "
        keys.append(key)
    return keys


def _records(table: pd.DataFrame) -> Records:
    return table.round(10).to_dict("records")


def files(tables: LocalTables, shown: np.ndarray) -> dict[str, Records]:
    """Each file's records, with the explained rows at these places on display."""
    summary, explanation = tables.overall.summary, tables.explanation()
    features, classes = _keys(explanation.feature_names), [str(name) for name in explanation.target_names]
    texts = [_value_texts(labels) for labels in tables.overall.labels]
    names = np.array(
        [f"{name}_{text}" for name, known in zip(explanation.feature_names, texts, strict=True) for text in known],
        object,
    )
    first_node = np.cumsum([0, *map(len, texts)])

    # Nodes: a feature-value each, for every class.
    rows, means = np.concatenate(summary.frequency), np.hstack(summary.mean_by_level)
    (used,) = np.nonzero(rows)
    ratios = rows[used] / len(explanation)
    nodes = pd.concat(
        pd.DataFrame(
            {
                "target": name,
                "node_name": names[used],
                "node_importance": means[target, used],
                "rank": _dense_rank(np.abs(means[target, used]), summary.tolerance),
                "node_count": rows[used],
                "total_count": len(explanation),
                "node_name_ratio": ratios,
                "node_name_ratio_rank": _dense_rank(ratios, 0),
                "node_name_ratio_weight": 10 + 5 * _bins(ratios, 9),
            }
        )
        for target, name in enumerate(classes)
    )
    nodes["node_weight"] = 10 + 5 * _bins(nodes["node_importance"].abs().to_numpy(), 9)
    heatmap = pd.DataFrame(
        {
            "target": nodes["target"].to_numpy(),
            "feature_name": np.tile(np.repeat(features, np.diff(first_node))[used], len(classes)),
            "feature_value": np.tile(np.concatenate(texts)[used], len(classes)),
            "importance": nodes["node_importance"].to_numpy(),
            "frequency": nodes["node_name_ratio"].to_numpy(),
        }
    )

    # Edges: how often two nodes are in one row.
    pairs, weights = list(itertools.combinations(range(len(features)), 2)), explanation._rows_per_pattern
    node_of = explanation._patterns.codes + first_node[:-1]
    together = pd.concat(
        [pd.Series(weights).groupby(node_of[:, i] * names.size + node_of[:, j]).sum() for i, j in pairs]
        or [pd.Series([], pd.Index([], int), int)]
    )
    together = together[together > 0]

    def edges(keys: np.ndarray) -> dict[str, np.ndarray]:
        count = together[keys].to_numpy()
        ends = {"node_1": names[keys // names.size], "node_2": names[keys % names.size]}
        return {**ends, "count": count, "edge_weight": 1 + _bins(count, 10)}

    # The rows on display, by ascending id.
    ids = [value if isinstance(value, int) else str(value) for value in explanation._rows.ids[shown].tolist()]
    by_id = sorted(range(len(ids)), key=lambda place: natural_key(ids[place]))
    shown, ids, part = shown[by_id], [ids[place] for place in by_id], explanation._take(shown[by_id])
    winners, everyone = part._rows.winner, np.arange(len(ids))
    residuals, won = part.residual[everyone, winners], np.array(classes, object)[winners]
    pushes = part.values[everyone, :, winners] + residuals[:, None] * tables.solution.shares_residual / len(features)
    own_nodes, id_column = part._patterns.codes + first_node[:-1], np.array(ids, object)
    local_nodes = pd.DataFrame(
        {
            "id": np.repeat([str(value) for value in ids], len(features)),
            "node_name": names[own_nodes.ravel()],
            "node_importance": pushes.ravel(),
            "target": won.repeat(len(features)),
            "rank": np.concatenate([_dense_rank(line, summary.tolerance) for line in pushes]),
            "node_weight": 10 + 5 * _bins(np.abs(pushes.ravel()), 9),
        }
    )
    own_edges = np.array([[line[i] * names.size + line[j] for i, j in pairs] for line in own_nodes], int).ravel()
    local_edges = pd.DataFrame(
        {
            "id": id_column.repeat(len(pairs)),
            "target": won.repeat(len(pairs)),
            **edges(own_edges),
            "place": everyone.repeat(len(pairs)),
        }
    )

    sizes, labels = summary.mean_size.mean(axis=0), np.concatenate(tables.overall.labels)
    return {
        "global_explainability": [
            {
                "feature_name": features[j],
                "feature_importance": str(sizes[j]),
                "feature_weight": int(1 + _bins(sizes, 5)[j]),
            }
            for j in descending(sizes, summary.tolerance, dense=False)[0]
        ],
        "global_target_explainability": [
            {"target": name, **dict(zip(features, line.round(10).tolist(), strict=True))}
            for name, line in zip(classes, summary.mean_size, strict=True)
        ],
        "global_target_distribution": [
            {"target": name, "count": str(column.sum().item())}
            for name, column in zip(classes, explanation._rows.targets, strict=True)
        ],
        "global_graph_description": [
            {"target": name, "num_features": int(nodes["rank"][nodes["target"] == name].max())} for name in classes
        ],
        "global_graph_nodes": _records(nodes.sort_values(["target", "rank", "node_name"])),
        "global_graph_edges": _records(
            pd.DataFrame(edges(together.index.to_numpy())).sort_values(["node_1", "node_2"])
        ),
        "global_heatmap_feat_val": _records(
            heatmap.sort_values(["target", "feature_name", "feature_value"], ascending=False)
        ),
        "local_dataset_reliability": [
            {
                "id": key,
                **dict(zip(features, map(_json_value, labels[line]), strict=True)),
                "target": name,
                "reliability": trust,
            }
            for key, line, name, trust in zip(
                ids, own_nodes, won, tables.history.target.reliability(residuals).tolist(), strict=True
            )
        ],
        "local_graph_nodes": _records(local_nodes.sort_values(["id", "rank"], kind="stable")),
        "local_graph_edges": _records(local_edges.sort_values(["place", "node_1", "node_2"]).drop(columns="place")),
        "local_explainability": [
            {"id": str(key), **dict(zip(features, map(str, line.tolist()), strict=True)), "target": name}
            for key, line, name in zip(ids, pushes, won, strict=True)
        ],
    }


def write(folder: Path, tables: LocalTables, shown: np.ndarray) -> None:
    """Write all the files, or none."""
    with whole_folder(folder) as staged:
        for name, records in files(tables, shown).items():
            text = json.dumps(records, separators=(",", ":"), allow_nan=False)
            (staged / f"{name}.json").write_text(text, encoding="utf-8")
