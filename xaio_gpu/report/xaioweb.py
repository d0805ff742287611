"""The JSON files that XAIoGraphs' viewer, XAIoWeb, reads: 11 for an explainer, and one for `Why`.

The viewer draws a graph: a *node* is one value of one feature, and an *edge* joins two nodes that occur in one row.
What it calls a *weight* is a size to draw. The files' names, keys and types are the viewer's, and must not change.
"""

import itertools
import json
import math
from collections.abc import Hashable, Mapping
from fractions import Fraction
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from ..backends import NUMPY, Runner
from ..backends.arrays import Codes
from ..counting.coded_rows import CodedRows
from ..encoding.fixed_point import FixedPoint
from ..engine.coarse_patterns import as_patterns
from ..files.writing import atomic_folder
from ..results.explained import PLAIN_NUMPY, ExplainedRows
from ..results.fit_result import Fit
from ..results.global_tables import rank_descending
from ..results.local_tables import winners_and_residuals
from ..tables.source import add_up
from ..text.labels import label_text, natural_key

JsonRows = list[dict[str, object]]
"""The content of one file: a list of JSON objects."""


def _equal_width_bins(values: np.ndarray, count: int) -> np.ndarray:
    """Return each value's bin, from 0, among `count` of equal width that include their upper edge.

    If all the values are equal, they get the middle bin.
    """
    if not values.size or np.ptp(values) == 0:
        return np.full(values.shape, (count - 1) // 2)
    return np.clip(np.ceil(count * (values - values.min()) / np.ptp(values)) - 1, 0, count - 1).astype(int)


def _node_weights(sizes: np.ndarray) -> np.ndarray:
    """Return the sizes at which the viewer draws nodes, from 10 to 50."""
    return 10 + 5 * _equal_width_bins(sizes, 9)


def _dense_rank(values: np.ndarray, tolerance: float) -> np.ndarray:
    """Return each value's dense rank, with the largest first. Values within `tolerance` tie."""
    order, rank = rank_descending(values, tolerance, dense=True)
    return rank[np.argsort(order)]


def _value_texts(labels: np.ndarray) -> list[str]:
    """Return a feature's labels as text. Floats get two decimals, unless that would make two labels equal."""
    short = [f"{label:.2f}" if isinstance(label, float) else label_text(label) for label in labels]
    return short if len(set(short)) == len(short) else [label_text(label) for label in labels]


def _json_ids(ids: pd.Index | pd.Series) -> list[int | str]:
    return [row_id if isinstance(row_id, int) else str(row_id) for row_id in ids.tolist()]


def _json_value(value: Hashable) -> object:
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if isinstance(value, float) and np.isfinite(value):
        return round(value, 2)
    return value if isinstance(value, bool | int) else label_text(value)


def _feature_keys(names: list[Hashable]) -> list[str]:
    """Return the features' names as JSON keys. Spaces are appended to one that the format or another feature uses."""
    keys: list[str] = []
    for key in map(str, names):
        while key in ("id", "target", "reliability", *keys):
            key += " "
        keys.append(key)
    return keys


def _json_rows(table: pd.DataFrame) -> JsonRows:
    return table.round(10).to_dict("records")


def _target_steps(fixed_point: FixedPoint) -> tuple[float, float]:
    """Return a coarse and a fine step. Targets are summed as integers of each, so that row order changes no bit."""
    _, magnitude = math.frexp(max(abs(fixed_point.form.low), abs(fixed_point.form.high)))
    bits = 61 - fixed_point.rows.bit_length()
    return math.ldexp(1, magnitude - bits), math.ldexp(1, magnitude - 2 * bits)


def _count_rows_and_targets(fixed_point: FixedPoint, patterns: int, rows: CodedRows) -> np.ndarray:
    """Return one partition's counts as one array: the rows of each pattern, then each target's coarse and fine sum."""
    assert rows.targets is not None
    counts = rows.rows_per_record()
    coarse_step, fine_step = _target_steps(fixed_point)
    sums = []
    for column in rows.targets:
        coarse = np.rint(column / coarse_step)
        fine = np.rint((column - coarse * coarse_step) / fine_step)
        sums += [coarse.astype(np.int64) @ counts, fine.astype(np.int64) @ counts]
    return np.append(NUMPY.tally(Codes(rows.pattern, patterns), counts), sums)


class _Graph:
    """The nodes and edges of all the fitted rows.

    Nodes are numbered through the features, and within each by code. `names`, `texts` and `labels` have an entry for
    each node, and `first_node` has one for each feature. An edge's number is `first node * all nodes + second node`.
    """

    def __init__(self, fit: Fit) -> None:
        assert fit.fitted_rows is not None
        engine = fit.engine
        self.summary = fit.global_tables.summary
        self.features = _feature_keys(fit.global_tables.feature_names)
        self.classes = [str(name) for name in engine.target.names]
        texts = [_value_texts(labels) for labels in fit.global_tables.labels]
        by_feature = zip(fit.global_tables.feature_names, texts, strict=True)
        self.names = np.array([f"{name}_{text}" for name, of_feature in by_feature for text in of_feature], object)
        self.texts = np.concatenate(texts)
        self.labels = np.concatenate(fit.global_tables.labels)
        self.first_node = np.cumsum([0, *map(len, texts)])
        self.pairs = list(itertools.combinations(range(len(texts)), 2))

        self.fixed_point = fit.fitted_rows.fixed_point
        with Runner(PLAIN_NUMPY) as runner:
            codes, rows = as_patterns(engine, fit.fitted_rows.explained, list(range(len(texts))), runner)
        patterns = codes.shape[1]
        counted = rows.run(partial(_count_rows_and_targets, self.fixed_point, patterns), add_up)
        rows_per_pattern, self.target_sums = np.split(counted, [patterns])
        self.rows = int(rows_per_pattern.sum())
        self.rows_by_edge = self._count_edges(self.nodes_of(codes.T), rows_per_pattern)

    def nodes_of(self, codes: np.ndarray) -> np.ndarray:
        """Return the node for each of codes[row, feature]."""
        return codes + self.first_node[:-1]

    def edges_of(self, nodes: np.ndarray) -> np.ndarray:
        """Return the edges' numbers as [row, pair of features], given nodes[row, feature]."""
        firsts = [i for i, _ in self.pairs]
        seconds = [j for _, j in self.pairs]
        return nodes[:, firsts] * self.names.size + nodes[:, seconds]

    def _count_edges(self, nodes: np.ndarray, rows: np.ndarray) -> pd.Series:
        """Return the rows that have each edge, by its number, given nodes[pattern, feature] and each pattern's rows."""
        by_pair = [pd.Series(rows).groupby(nodes[:, i] * self.names.size + nodes[:, j]).sum() for i, j in self.pairs]
        rows_by_edge = pd.concat(by_pair) if by_pair else pd.Series([], pd.Index([], int), int)
        return rows_by_edge[rows_by_edge > 0]

    def edge_table(self, edges: np.ndarray) -> pd.DataFrame:
        """Return a table of these edges, with the columns `node_1`, `node_2`, `count` and `edge_weight`."""
        count = self.rows_by_edge[edges].to_numpy()
        first, second = np.divmod(edges, self.names.size)
        ends = {"node_1": self.names[first], "node_2": self.names[second]}
        return pd.DataFrame({**ends, "count": count, "edge_weight": 1 + _equal_width_bins(count, 10)})

    def node_table(self) -> pd.DataFrame:
        """Return a table with a row for each class and each node that occurs. The column `node` has its number."""
        rows = np.concatenate(self.summary.frequency)
        used = np.flatnonzero(rows)
        ratios = rows[used] / self.rows
        by_class = [
            {
                "target": name,
                "node_name": self.names[used],
                "node_importance": means[used],
                "rank": _dense_rank(np.abs(means[used]), self.summary.tolerance),
                "node_count": rows[used],
                "total_count": self.rows,
                "node_name_ratio": ratios,
                "node_name_ratio_rank": _dense_rank(ratios, 0),
                "node_name_ratio_weight": _node_weights(ratios),
                "node": used,
            }
            for name, means in zip(self.classes, np.hstack(self.summary.mean_by_level), strict=True)
        ]
        nodes = pd.concat(map(pd.DataFrame, by_class), ignore_index=True)
        return nodes.assign(node_weight=_node_weights(nodes["node_importance"].abs().to_numpy()))

    def target_totals(self) -> list[float]:
        """Return each target's sum over the fitted rows."""
        coarse_step, fine_step = map(Fraction, _target_steps(self.fixed_point))
        totals = [coarse * coarse_step + fine * fine_step for coarse, fine in self.target_sums.reshape(-1, 2).tolist()]
        return [int(total) if self.fixed_point.is_binary else float(total) for total in totals]


def _feature_files(graph: _Graph) -> dict[str, JsonRows]:
    """Return the files of the features' importances and of the classes' sizes, by name."""
    summary = graph.summary
    sizes = summary.mean_absolute.mean(axis=0)
    weights = (1 + _equal_width_bins(sizes, 5)).tolist()
    return {
        "global_explainability": [
            {"feature_name": graph.features[j], "feature_importance": str(sizes[j]), "feature_weight": weights[j]}
            for j in rank_descending(sizes, summary.tolerance, dense=False)[0]
        ],
        "global_target_explainability": [
            {"target": name, **dict(zip(graph.features, class_sizes.round(10).tolist(), strict=True))}
            for name, class_sizes in zip(graph.classes, summary.mean_absolute, strict=True)
        ],
        "global_target_distribution": [
            {"target": name, "count": str(total)}
            for name, total in zip(graph.classes, graph.target_totals(), strict=True)
        ],
    }


def _graph_files(graph: _Graph) -> dict[str, JsonRows]:
    """Return the files of the graph of all the fitted rows, and of its heatmap, by name."""
    nodes = graph.node_table()
    numbers = nodes.pop("node").to_numpy()
    edges = graph.edge_table(graph.rows_by_edge.index.to_numpy())
    heatmap = pd.DataFrame(
        {
            "target": nodes["target"],
            "feature_name": np.repeat(graph.features, np.diff(graph.first_node))[numbers],
            "feature_value": graph.texts[numbers],
            "importance": nodes["node_importance"],
            "frequency": nodes["node_name_ratio"],
        }
    )
    last_rank = nodes.groupby("target")["rank"].max()
    return {
        "global_graph_description": [{"target": name, "num_features": int(last_rank[name])} for name in graph.classes],
        "global_graph_nodes": _json_rows(nodes.sort_values(["target", "rank", "node_name"])),
        "global_graph_edges": _json_rows(edges.sort_values(["node_1", "node_2"])),
        "global_heatmap_feat_val": _json_rows(
            heatmap.sort_values(["target", "feature_name", "feature_value"], ascending=False)
        ),
    }


class _DisplayedRows:
    """The rows that the viewer shows, by ascending id, each with the figures for its winning class."""

    def __init__(self, graph: _Graph, shown: ExplainedRows, shares_residual: bool) -> None:
        ids = _json_ids(shown.rows.ids)
        by_id = sorted(range(len(ids)), key=lambda position: natural_key(ids[position]))
        shown = shown.take(np.array(by_id))
        winner, residuals = winners_and_residuals(shown)
        self.graph = graph
        self.ids = np.array([ids[position] for position in by_id], object)
        self.classes = np.array(graph.classes, object)[winner]
        self.nodes = graph.nodes_of(shown.codes())
        self.reliability = shown.target.reliability(residuals).tolist()
        shares = residuals[:, None] * shares_residual / len(graph.features)
        self.pushes = shown.values()[np.arange(len(ids)), :, winner] + shares

    def reliability_rows(self) -> JsonRows:
        json_rows: JsonRows = []
        for row, row_id in enumerate(self.ids):
            values = map(_json_value, self.graph.labels[self.nodes[row]])
            by_feature = dict(zip(self.graph.features, values, strict=True))
            json_rows.append(
                {"id": row_id, **by_feature, "target": self.classes[row], "reliability": self.reliability[row]}
            )
        return json_rows

    def importance_rows(self) -> JsonRows:
        return [
            {
                "id": str(row_id),
                **dict(zip(self.graph.features, map(str, pushes.tolist()), strict=True)),
                "target": name,
            }
            for row_id, pushes, name in zip(self.ids, self.pushes, self.classes, strict=True)
        ]

    def node_rows(self) -> JsonRows:
        width = len(self.graph.features)
        nodes = pd.DataFrame(
            {
                "id": np.repeat([str(row_id) for row_id in self.ids], width),
                "node_name": self.graph.names[self.nodes.ravel()],
                "node_importance": self.pushes.ravel(),
                "target": self.classes.repeat(width),
                "rank": np.concatenate([_dense_rank(pushes, self.graph.summary.tolerance) for pushes in self.pushes]),
                "node_weight": _node_weights(np.abs(self.pushes.ravel())),
            }
        )
        return _json_rows(nodes.sort_values(["id", "rank"], kind="stable"))

    def edge_rows(self) -> JsonRows:
        row = np.arange(self.ids.size).repeat(len(self.graph.pairs))
        edges = self.graph.edge_table(self.graph.edges_of(self.nodes).ravel())
        table = pd.DataFrame({"row": row, "id": self.ids[row], "target": self.classes[row], **edges})
        return _json_rows(table.sort_values(["row", "node_1", "node_2"]).drop(columns="row"))


def explainer_files(fit: Fit, shown: ExplainedRows) -> dict[str, JsonRows]:
    """Return the content of an explainer's 11 files, by name. The files of single rows hold the rows `shown`."""
    graph = _Graph(fit)
    display = _DisplayedRows(graph, shown, fit.engine.shares_residual)
    return {
        **_feature_files(graph),
        **_graph_files(graph),
        "local_dataset_reliability": display.reliability_rows(),
        "local_graph_nodes": display.node_rows(),
        "local_graph_edges": display.edge_rows(),
        "local_explainability": display.importance_rows(),
    }


def why_files(sentences: pd.DataFrame) -> dict[str, JsonRows]:
    """Return the content of `Why`'s file, by name, given a table of `id` and `reason`."""
    pairs = zip(_json_ids(sentences["id"]), sentences["reason"], strict=True)
    by_id = sorted(pairs, key=lambda pair: natural_key(pair[0]))
    return {"local_reason_why": [{"id": row_id, "reason": reason} for row_id, reason in by_id]}


def write_files(folder: Path, rows_by_file: Mapping[str, JsonRows]) -> None:
    """Write each entry to `<name>.json`, either all of them or none. Other files in the folder stay."""
    with atomic_folder(folder) as staged:
        for name, rows in rows_by_file.items():
            text = json.dumps(rows, separators=(",", ":"), allow_nan=False)
            (staged / f"{name}.json").write_text(text, encoding="utf-8")


def write_explainer_files(folder: Path, fit: Fit, shown: ExplainedRows) -> None:
    """Write an explainer's 11 files. The files of single rows hold the rows `shown`."""
    write_files(folder, explainer_files(fit, shown))
