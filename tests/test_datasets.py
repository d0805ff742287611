import pandas as pd

from xaio_gpu.datasets import TITANIC_FILE, load_titanic, load_titanic_discretized
from xaio_gpu.datasets.build_titanic import build


def test_raw_and_binned_agree():
    raw, (df, features, targets, true, predicted) = load_titanic(), load_titanic_discretized()
    assert raw.columns.tolist() == ["id", *features, "survived"]
    assert df.columns.tolist() == ["id", *features, *targets, true, predicted]
    assert (len(raw), raw["survived"].sum()) == (1309, 500)
    assert not df.isna().any(axis=None)
    assert df[targets].idxmax(axis=1).tolist() == df[true].tolist()
    assert df["SURVIVED"].equals(raw["survived"])
    assert 0.75 < (df[true] == df[predicted]).mean() < 0.85
    assert (df["age"] == "unknown").equals(raw["age"].isna())
    assert raw["age"].groupby(df["age"]).max().tolist()[:5] == [18, 30, 60, 12, 80]


def test_shipped_table_is_what_the_script_builds(shared):
    built, shipped = build(pd.read_csv(shared / "data" / "titanic3.csv")), pd.read_csv(TITANIC_FILE)
    # This copy of the list rounds the infants' ages.
    pd.testing.assert_frame_equal(built.drop(columns="predicted"), shipped.drop(columns="predicted"), atol=0.01)
    assert (built["predicted"] == shipped["predicted"]).mean() > 0.99


def test_bins_are_those_of_the_parity_case(shared):
    theirs, ours = pd.read_csv(shared / "parity" / "titanic" / "input.csv"), load_titanic_discretized()[0]
    assert ours.columns[:11].tolist() == theirs.columns.tolist()
    for name in ("gender", "title", "age", "family_size", "embarked", "class", "ticket_price"):
        known = ours[name] != "unknown"
        assert ours[name][known].tolist() == theirs[name][known].tolist()
