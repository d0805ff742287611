"""The 11 JSON files that XAIoGraphs' viewer, XAIoWeb, reads.

The viewer draws a graph: a *node* is a feature-value, and an *edge* joins two that occur in one row.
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

from ..backends import PLAIN
from ..backends.arrays import Codes
from ..counting.coded_rows import CodedRows
from ..encoding.fixed_point import FixedPoint
from ..engine.coarse_patterns import as_patterns
from ..files.writing import whole_folder
from ..results.explained import ExplainedRows
from ..results.fit_result import Fit
from ..results.global_tables import descending
from ..results.local_tables import winners
from ..tables.source import add_up
from ..text.labels import label_text, natural_key

JsonRows = list[dict[str, object]]


def _bins(values: np.ndarray, count: int) -> np.ndarray:
    """The number, from 0, of each value's bin among equal ones that include their upper edge."""
    if not values.size or np.ptp(values) == 0:
        return np.full(values.shape, (count - 1) // 2)
    return np.clip(np.ceil(count * (values - values.min()) / np.ptp(values)) - 1, 0, count - 1).astype(int)


def _node_weights(sizes: np.ndarray) -> np.ndarray:
    return 10 + 5 * _bins(sizes, 9)


def _dense_rank(values: np.ndarray, tolerance: float) -> np.ndarray:
    order, rank = descending(values, tolerance, dense=True)
    return rank[np.argsort(order)]


def _value_texts(labels: np.ndarray) -> list[str]:
    """Floats get two decimals, unless that would make two of them one."""
    short = [f"{label:.2f}" if isinstance(label, float) else label_text(label) for label in labels]
    return short if len(set(short)) == len(short) else [label_text(label) for label in labels]


def _json_value(value: Hashable) -> object:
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


def _records(table: pd.DataFrame) -> JsonRows:
    return table.round(10).to_dict("records")


def _word_sizes(fixed: FixedPoint) -> tuple[float, float]:
    """A target is added up as two integers, in steps of these sizes, so that the order of the rows does not matter."""
    _, magnitude = math.frexp(max(abs(fixed.form.low), abs(fixed.form.high)))
    bits = 61 - fixed.rows.bit_length()
    return math.ldexp(1, magnitude - bits), math.ldexp(1, magnitude - 2 * bits)


def _count_rows(fixed: FixedPoint, patterns: int, rows: CodedRows) -> np.ndarray:
    """The rows of each pattern, then each target's two sums."""
    assert rows.targets is not None
    counts = rows.rows_per_record()
    coarse_step, fine_step = _word_sizes(fixed)
    sums = []
    for column in rows.targets:
        coarse = np.rint(column / coarse_step)
        fine = np.rint((column - coarse * coarse_step) / fine_step)
        sums += [coarse.astype(np.int64) @ counts, fine.astype(np.int64) @ counts]
    return np.append(PLAIN.tally(Codes(rows.pattern, patterns), counts), sums)


class _Graph:
    """The nodes and edges of all explained rows."""

    def __init__(self, fit: Fit) -> None:
        assert fit.fitted_rows is not None
        engine = fit.engine
        self.summary = fit.overall.summary
        self.features = _keys(fit.overall.feature_names)
        self.classes = [str(name) for name in engine.target.names]
        texts = [_value_texts(labels) for labels in fit.overall.labels]
        by_feature = zip(fit.overall.feature_names, texts, strict=True)
        self.names = np.array([f"{name}_{text}" for name, of_feature in by_feature for text in of_feature], object)
        self.texts = np.concatenate(texts)
        self.labels = np.concatenate(fit.overall.labels)
        self.first_node = np.cumsum([0, *map(len, texts)])
        self.pairs = list(itertools.combinations(range(len(texts)), 2))

        self.fixed = fit.fitted_rows.fixed
        codes, rows = as_patterns(engine, fit.fitted_rows.explained, list(range(len(texts))))
        patterns = codes.shape[1]
        counted = rows.run(partial(_count_rows, self.fixed, patterns), add_up)
        rows_per_pattern, self.target_sums = np.split(counted, [patterns])
        self.rows = int(rows_per_pattern.sum())
        self.together = self._count_edges(self.nodes_of(codes.T), rows_per_pattern)

    def nodes_of(self, codes: np.ndarray) -> np.ndarray:
        """[row, feature]."""
        return codes + self.first_node[:-1]

    def edges_of(self, nodes: np.ndarray) -> np.ndarray:
        """[row, pair of features]: each edge as one number."""
        firsts = [i for i, _ in self.pairs]
        seconds = [j for _, j in self.pairs]
        return nodes[:, firsts] * self.names.size + nodes[:, seconds]

    def _count_edges(self, nodes: np.ndarray, rows: np.ndarray) -> pd.Series:
        by_pair = [pd.Series(rows).groupby(nodes[:, i] * self.names.size + nodes[:, j]).sum() for i, j in self.pairs]
        together = pd.concat(by_pair) if by_pair else pd.Series([], pd.Index([], int), int)
        return together[together > 0]

    def edge_table(self, edges: np.ndarray) -> pd.DataFrame:
        """node_1, node_2, count, edge_weight."""
        count = self.together[edges].to_numpy()
        first, second = np.divmod(edges, self.names.size)
        ends = {"node_1": self.names[first], "node_2": self.names[second]}
        return pd.DataFrame({**ends, "count": count, "edge_weight": 1 + _bins(count, 10)})

    def node_table(self) -> pd.DataFrame:
        """A line for each class and each node that some explained row has. `node` is its number."""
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
        """Each target's sum over the rows."""
        coarse_step, fine_step = map(Fraction, _word_sizes(self.fixed))
        totals = [coarse * coarse_step + fine * fine_step for coarse, fine in self.target_sums.reshape(-1, 2).tolist()]
        return [int(total) if self.fixed.binary else float(total) for total in totals]


def _feature_files(graph: _Graph) -> dict[str, JsonRows]:
    summary = graph.summary
    sizes = summary.mean_size.mean(axis=0)
    weights = (1 + _bins(sizes, 5)).tolist()
    return {
        "global_explainability": [
            {"feature_name": graph.features[j], "feature_importance": str(sizes[j]), "feature_weight": weights[j]}
            for j in descending(sizes, summary.tolerance, dense=False)[0]
        ],
        "global_target_explainability": [
            {"target": name, **dict(zip(graph.features, line.round(10).tolist(), strict=True))}
            for name, line in zip(graph.classes, summary.mean_size, strict=True)
        ],
        "global_target_distribution": [
            {"target": name, "count": str(total)}
            for name, total in zip(graph.classes, graph.target_totals(), strict=True)
        ],
    }


def _graph_files(graph: _Graph) -> dict[str, JsonRows]:
    nodes = graph.node_table()
    numbers = nodes.pop("node").to_numpy()
    edges = graph.edge_table(graph.together.index.to_numpy())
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
        "global_graph_nodes": _records(nodes.sort_values(["target", "rank", "node_name"])),
        "global_graph_edges": _records(edges.sort_values(["node_1", "node_2"])),
        "global_heatmap_feat_val": _records(
            heatmap.sort_values(["target", "feature_name", "feature_value"], ascending=False)
        ),
    }


class _DisplayedRows:
    """The rows on display, by ascending id, each with its winner's figures."""

    def __init__(self, graph: _Graph, shown: ExplainedRows, shares_residual: bool) -> None:
        ids = [value if isinstance(value, int) else str(value) for value in shown.rows.ids.tolist()]
        by_id = sorted(range(len(ids)), key=lambda position: natural_key(ids[position]))
        shown = shown.take(np.array(by_id))
        winner, residuals = winners(shown)
        self.graph = graph
        self.ids = np.array([ids[position] for position in by_id], object)
        self.classes = np.array(graph.classes, object)[winner]
        self.nodes = graph.nodes_of(shown.codes())
        self.reliability = shown.target.reliability(residuals).tolist()
        shares = residuals[:, None] * shares_residual / len(graph.features)
        self.pushes = shown.values()[np.arange(len(ids)), :, winner] + shares

    def reliability_records(self) -> JsonRows:
        found: JsonRows = []
        for row, key in enumerate(self.ids):
            values = map(_json_value, self.graph.labels[self.nodes[row]])
            by_feature = dict(zip(self.graph.features, values, strict=True))
            found.append({"id": key, **by_feature, "target": self.classes[row], "reliability": self.reliability[row]})
        return found

    def push_records(self) -> JsonRows:
        return [
            {"id": str(key), **dict(zip(self.graph.features, map(str, pushes.tolist()), strict=True)), "target": name}
            for key, pushes, name in zip(self.ids, self.pushes, self.classes, strict=True)
        ]

    def node_records(self) -> JsonRows:
        width = len(self.graph.features)
        nodes = pd.DataFrame(
            {
                "id": np.repeat([str(key) for key in self.ids], width),
                "node_name": self.graph.names[self.nodes.ravel()],
                "node_importance": self.pushes.ravel(),
                "target": self.classes.repeat(width),
                "rank": np.concatenate([_dense_rank(line, self.graph.summary.tolerance) for line in self.pushes]),
                "node_weight": _node_weights(np.abs(self.pushes.ravel())),
            }
        )
        return _records(nodes.sort_values(["id", "rank"], kind="stable"))

    def edge_records(self) -> JsonRows:
        row = np.arange(self.ids.size).repeat(len(self.graph.pairs))
        edges = self.graph.edge_table(self.graph.edges_of(self.nodes).ravel())
        table = pd.DataFrame({"row": row, "id": self.ids[row], "target": self.classes[row], **edges})
        return _records(table.sort_values(["row", "node_1", "node_2"]).drop(columns="row"))


def files(fit: Fit, shown: ExplainedRows) -> dict[str, JsonRows]:
    """Each file's records, with these of the explained rows on display."""
    graph = _Graph(fit)
    display = _DisplayedRows(graph, shown, fit.engine.shares_residual)
    return {
        **_feature_files(graph),
        **_graph_files(graph),
        "local_dataset_reliability": display.reliability_records(),
        "local_graph_nodes": display.node_records(),
        "local_graph_edges": display.edge_records(),
        "local_explainability": display.push_records(),
    }


def write_files(folder: Path, records_by_name: Mapping[str, JsonRows]) -> None:
    """Write all these, or none. Others in the folder stay."""
    with whole_folder(folder) as staged:
        for name, records in records_by_name.items():
            text = json.dumps(records, separators=(",", ":"), allow_nan=False)
            (staged / f"{name}.json").write_text(text, encoding="utf-8")


def write(folder: Path, fit: Fit, shown: ExplainedRows) -> None:
    """Write an explainer's files."""
    write_files(folder, files(fit, shown))
