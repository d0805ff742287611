"""No result depends on which methods were called before it, or on what the caller did with their results."""

import dataclasses
import pickle
import random
import re

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Explainer, Explanation, Fairness

SEEDS = range(2)
ATTRIBUTES = ["sex", "region"]


def applicants(rows=600, seed=0):
    """A table with segments, a gap, a proxy, a group of columns, missing values and a group too small to publish."""
    rng = np.random.default_rng(seed)
    is_male = rng.random(rows) < 0.5
    df = pd.DataFrame(
        {
            "id": np.arange(rows) + 1000,
            "sex": np.where(is_male, "male", "female"),
            "region": rng.choice(["north", "south"], rows),
            "plan": rng.choice(["basic", "plus", "pro"], rows),
            "channel": rng.choice(["web", "shop"], rows),
            "income": (rng.lognormal(8, 0.4, rows) * np.where(is_male, 1.3, 1)).round(),
        }
    )
    is_approved = (df["income"] > 4500) | (is_male & (df["plan"] == "pro"))
    df["approved"] = (is_approved ^ (rng.random(rows) < 0.03)).astype(int)
    df["repaid"] = (is_approved ^ (rng.random(rows) < 0.2)).astype(int)
    df.loc[::41, "income"] = np.nan
    df.loc[:2, "region"] = "island"
    return df


DF = applicants()
NEW = applicants(80, seed=1).drop(columns="repaid")
WORDING = pd.DataFrame({"feature": ["income"], "code": ["R1"], "text": ["Your income"]})


def frozen(result):
    """Return a copy of any result in plain values, which `==` compares to the last bit."""
    if isinstance(result, Explanation):
        return frozen([result.ids, result.values, result.data])
    if isinstance(result, pd.DataFrame):
        return frozen([result.index, result.columns, *(column for _, column in result.items())])
    if isinstance(result, pd.Series | pd.Index | np.ndarray):
        return str(result.dtype), repr(result.tolist())
    if isinstance(result, dict):
        return frozen(list(result.items()))
    if isinstance(result, list | tuple):
        return [frozen(part) for part in result]
    if dataclasses.is_dataclass(result):
        return frozen([getattr(result, field.name) for field in dataclasses.fields(result)])
    return repr(result)


def spoil(result):
    """Overwrite, in place, everything in a result that a caller could change."""
    if isinstance(result, pd.DataFrame):
        for position in range(result.shape[1]):
            spoil(result.iloc[:, position].tolist())  # A cell may hold a dict.
            result.iloc[:, position] = result.iloc[::-1, position].values.copy()
        del result[result.columns[-1]]
    elif isinstance(result, pd.Series):
        result.iloc[:] = result.iloc[-1]
    elif isinstance(result, np.ndarray):
        result[...] = 0
    elif isinstance(result, dict | list | tuple):
        for part in result.values() if isinstance(result, dict) else result:
            spoil(part)
        if not isinstance(result, tuple):
            result.clear()
    elif dataclasses.is_dataclass(result):
        spoil([getattr(result, field.name) for field in dataclasses.fields(result)])


def read_all(subject, readers, names):
    """Return the named results, read in that order. Each is spoilt before the next is read."""
    results = {}
    for name in names:
        try:
            result = readers[name](subject)
        except ValueError as refusal:  # A refusal must not depend on the order either.
            result = refusal
        results[name] = frozen(result)
        spoil(result)
    return results


def assert_any_order(make, readers, refused=()):
    """Check that an object gives the results of an untouched one, in any order and when they are read again."""
    untouched = pickle.dumps(make())  # A copy for each result is quicker than a fit for each.
    expected = {}
    for name in readers:
        expected |= read_all(pickle.loads(untouched), readers, [name])
    assert {name for name, result in expected.items() if re.match(r"\w+Error\(", str(result))} == set(refused)
    for seed in SEEDS:
        subject = make()
        shuffler = random.Random(seed)
        for _ in range(2):
            names = shuffler.sample(sorted(readers), len(readers))
            results = read_all(subject, readers, names)
            assert [name for name in names if results[name] != expected[name]] == [], f"in the order {names}"


def properties_of(cls):
    """Return a reader for each public property, so that a new one is tested without being listed."""
    return {name: member.fget for name, member in vars(cls).items() if isinstance(member, property) and name[0] != "_"}


def written(write, path, **options):
    write(path, **options)
    return path.read_bytes()


def fit_explainer(engine="direct"):
    features = ["sex", "region", "plan", "channel", "income"]
    explainer = Explainer(engine, backend="numpy").fit(DF, features, "approved", groups={"via": ["region", "channel"]})
    explainer.wording = WORDING
    return explainer


def explainer_readers(folder):
    return properties_of(Explainer) | {
        "display": lambda explainer: explainer._repr_html_(),
        "get_params": lambda explainer: explainer.get_params(),
        "explain": lambda explainer: explainer.explain(),
        "explain new rows": lambda explainer: explainer.explain(NEW),
        "reasons of new rows": lambda explainer: explainer.explain(NEW).reason_codes(),
        "explain a broken feed": lambda explainer: explainer.explain(NEW.assign(income=np.nan)),
        "check_feed": lambda explainer: explainer.check_feed([NEW[:40], NEW[40:]]),
        "drift": lambda explainer: explainer.drift(NEW),
        "segments": lambda explainer: explainer.segments(),
        "sample": lambda explainer: explainer.sample(),
        "small sample": lambda explainer: explainer.sample(7),
        "sample by id": lambda explainer: explainer.sample(ids=[1003, 1001]),
        "levels": lambda explainer: explainer.levels(),
        "chance_level": lambda explainer: explainer.chance_level(),
        "strict chance_level": lambda explainer: explainer.chance_level(10**9),
        "report": lambda explainer: written(explainer.report, folder / "report.html"),
        "report of new rows": lambda explainer: written(explainer.report, folder / "report.html", df=NEW[:5]),
        "save": lambda explainer: written(explainer.save, folder / "saved"),
    }


@pytest.mark.parametrize(("engine", "refused"), [("direct", []), ("LIDE", ["interactions"])])
def test_a_fitted_explainer(engine, refused, tmp_path):
    assert len(fit_explainer(engine).segments())
    assert_any_order(lambda: fit_explainer(engine), explainer_readers(tmp_path), ["explain a broken feed", *refused])


def test_a_loaded_explainer(tmp_path):
    fit_explainer().save(tmp_path / "fit")
    readers = explainer_readers(tmp_path)
    del readers["backend_used"]  # It is documented to follow `explain(df)`.
    need_rows = [name for name in readers if name.startswith(("local_", "sample", "small sample"))]
    refused = [*need_rows, "importance_values", "explain", "segments", "explain a broken feed"]
    assert_any_order(lambda: Explainer.load(tmp_path / "fit", backend="numpy"), readers, refused)


def test_only_explain_moves_the_back_end_of_a_loaded_explainer(tmp_path):
    fit_explainer().save(tmp_path / "fit")
    loaded = Explainer.load(tmp_path / "fit", backend="cpu")
    display = loaded._repr_html_()
    loaded.backend = "numpy"
    loaded.report(tmp_path / "report.html", df=NEW)
    loaded.drift(NEW)
    loaded.check_feed([NEW])
    assert loaded.backend_used == "cpu"
    loaded.explain(NEW)
    assert loaded.backend_used == "numpy"
    assert loaded._repr_html_() == display


EXPLANATION_READERS = properties_of(Explanation) | {
    "display": lambda explanation: explanation._repr_html_(),
    "slice": lambda explanation: explanation[3:9],
    "with_ids": lambda explanation: explanation.with_ids([1003, 1001]),
    "interactions": lambda explanation: explanation.interactions([("sex", "plan")]),
    "amounts": lambda explanation: explanation.amounts("income"),
    "levels": lambda explanation: explanation.levels("income"),
    "to_frame": lambda explanation: explanation.to_frame(),
    "reason_codes": lambda explanation: explanation.reason_codes(),
    "flat reason_codes": lambda explanation: explanation.reason_codes(1, target=0, direction="for", flat=True),
    "own wording": lambda explanation: explanation.reason_codes(wording={("sex", "male"): "You are a man"}),
    "global_importance": lambda explanation: explanation.global_importance(),
    "mean rank": lambda explanation: explanation.global_importance("mean_rank"),
}


@pytest.mark.parametrize("rows", [None, NEW], ids=["fitted rows", "new rows"])
def test_an_explanation(rows):
    assert_any_order(lambda: fit_explainer().explain(rows), EXPLANATION_READERS)


def test_explanations_share_nothing_with_their_explainer(tmp_path):
    explainer = fit_explainer()
    for rows in (None, NEW):
        read_all(explainer.explain(rows), EXPLANATION_READERS, EXPLANATION_READERS)
    readers = explainer_readers(tmp_path)
    assert read_all(explainer, readers, readers) == read_all(fit_explainer(), readers, readers)


def audit(df=DF, **options):
    return Fairness(backend="numpy").fit(df, ATTRIBUTES, "repaid", "approved", **options)


def test_an_audit(tmp_path):
    assert len(audit().explain_gap("sex").segments)  # Their conditions are dicts, which pandas does not copy.
    readers = properties_of(Fairness) | {
        "summary": lambda fairness: fairness.summary(),
        "summary with gaps": lambda fairness: fairness.summary(with_gaps=True),
        "explain_gap": lambda fairness: fairness.explain_gap("sex"),
        "report": lambda fairness: written(fairness.report, tmp_path / "audit.html"),
        "another table": lambda fairness: fairness.independence_score(NEW, "plan", "approved", 1, "pro"),
    }
    assert_any_order(audit, readers)


def test_an_audit_keeps_its_own_intersections():
    intersections = [list(ATTRIBUTES)]
    fairness = audit(intersections=intersections)
    spoil(intersections)
    assert frozen(fairness.groups) == frozen(audit(intersections=[ATTRIBUTES]).groups)


def test_an_audit_keeps_its_own_references():
    reference = {"sex": "male"}
    fairness = audit(reference=reference)
    reference["sex"] = "female"
    assert fairness.summary() == audit(reference={"sex": "male"}).summary()


@pytest.mark.parametrize("on_dask", [False, True], ids=["pandas", "dask"])
def test_an_audit_keeps_its_own_table(on_dask):
    df = pytest.importorskip("dask.dataframe").from_pandas(DF, 2) if on_dask else DF.copy()
    fairness = audit(df)
    df["income"] = 1
    assert frozen(fairness.proxies) == frozen(audit().proxies)
