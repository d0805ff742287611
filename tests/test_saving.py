"""`save`, `load` and `xaio-gpu apply`."""

import io
import json
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Explainer, NotFittedError
from xaio_gpu.cli import main

from . import work_sizes
from .helpers import GLOBAL_TABLES, LOCAL_TABLES, customers

pytestmark = pytest.mark.old_versions

SAVED = Path(__file__).with_name("saved")
DF, NEW = customers(), customers(250, seed=1)


@pytest.fixture
def path(tmp_path):
    Explainer().fit(DF, target_cols="churn", id_col="name").save(tmp_path / "churn.xaio")
    return tmp_path / "churn.xaio"


@pytest.mark.parametrize("engine", ["LIDE", "direct", "smoothed"])
@pytest.mark.parametrize("target", ["churn", "calls", "plan"])
def test_loaded_explainer_gives_the_same_bits(engine, target, backend, tmp_path):
    fitted = Explainer(engine, number_of_features=5, backend=backend).fit(DF, target_cols=target)
    fitted.save(tmp_path / "fit")
    loaded = Explainer.load(tmp_path / "fit", backend="cpu")
    assert (loaded.importance_engine, loaded.number_of_features, loaded.backend_used) == (engine, 5, "cpu")
    for name in ("preparation", *GLOBAL_TABLES):
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(fitted, name), check_exact=True)
    assert loaded.fidelity == fitted.fidelity
    assert loaded.chance_level(99).equals(fitted.chance_level(99))
    for rows, expected in ((DF, fitted.explain()), (NEW, fitted.explain(NEW))):
        explanation = loaded.explain(rows)
        for name in ("values", "residual", "support", "base_values"):
            assert getattr(explanation, name).tobytes() == getattr(expected, name).tobytes()
        pd.testing.assert_frame_equal(explanation.reason_codes(), fitted.explain(rows).reason_codes())
    loaded.save(tmp_path / "again")
    assert Explainer.load(tmp_path / "again").explain(NEW).values.tobytes() == fitted.explain(NEW).values.tobytes()


def test_unusual_names_and_labels_survive(tmp_path):
    columns = {
        ("a", 1): pd.cut(DF["calls"], 3),
        7: np.where(DF["member"], np.inf, 0.5),
        "é": pd.Categorical(DF["joined"].dt.to_period("Y").dt.start_time),
        "wide": DF["income"].mask(DF.index % 3 == 0, -np.inf),
        "y": DF["churn"] == "yes",
    }
    df = pd.DataFrame(columns)
    fitted = Explainer(max_work=np.inf).fit(df, target_cols="y")
    fitted.save(tmp_path / "fit")
    loaded = Explainer.load(tmp_path / "fit")
    assert loaded.explain(df).values.tobytes() == fitted.explain().values.tobytes()
    assert loaded.global_target_feature_value_explainability.equals(fitted.global_target_feature_value_explainability)


def test_file_holds_no_ids_no_rare_values_and_no_pickle(path):
    assert b"person" not in path.read_bytes()
    assert b"town 59" not in path.read_bytes()
    with np.load(io.BytesIO(path.read_bytes()[44:]), allow_pickle=False) as arrays:
        assert all(len(DF) not in arrays[name].shape for name in arrays)
    loaded = Explainer.load(path)
    for name in (*LOCAL_TABLES, "importance_values", "sample_ids_to_display"):
        with pytest.raises(NotFittedError, match=r"Call explain\(df\)"):
            getattr(loaded, name)


def test_damaged_files(path):
    whole = path.read_bytes()
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(12, len(whole), 997)]
    flipped += [whole[:8] + bytes([earlier_format]) + whole[9:] for earlier_format in (0, 1, 2)]
    for content in (whole[:5], whole[:30], whole[:-1], whole + b"\0", *flipped):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="cut off or altered"):
            Explainer.load(path)
    for content, message in [
        (b"", "not a saved"),
        (b"a,b\n1,2\n", "not a saved"),
        (whole[:8] + b"\x63" + whole[9:], "format 99.*Upgrade"),
    ]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            Explainer.load(path)


def test_failed_save_leaves_the_old_file(path, monkeypatch):
    def full(_):
        raise OSError("No space left on device")

    before, explainer = path.read_bytes(), Explainer("LIDE").fit(DF, target_cols="plan")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match="No space"):
        explainer.save(path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


@pytest.mark.parametrize("file", sorted(SAVED.glob("*.xaio")), ids=lambda file: file.stem)
def test_every_format_ever_saved_still_loads(file):
    """Never regenerate these files: each stands for what a release saved."""
    loaded = Explainer.load(file)
    expected = json.loads(file.with_suffix(".json").read_text())
    explanation = loaded.explain(pd.DataFrame(expected["rows"]))
    seen = explanation.support > 0  # Later versions may treat other rows in a better way.
    assert seen.any()
    assert explanation.values[seen].tolist() == np.array(expected["values"])[seen].tolist()
    assert np.isfinite(explanation.values).all()
    if file.name.startswith("v2") and loaded.importance_engine != "LIDE":
        np.testing.assert_allclose(explanation.values, expected["values"], atol=1e-9, rtol=0)
    for name in ("preparation", *GLOBAL_TABLES):
        assert json.loads(getattr(loaded, name).to_json(orient="values", double_precision=15)) == expected[name]
    if not file.name.startswith("v1"):
        wording = None if loaded.wording is None else loaded.wording.to_numpy().tolist()
        assert [loaded.fit_id, loaded.fidelity, wording] == [expected[key] for key in ("fit_id", "fidelity", "wording")]
        assert loaded.chance_level()["above_chance"].tolist() == expected["above_chance"]
        assert explanation.reason_codes()["flags"].tolist() == expected["flags"]


@pytest.mark.parametrize("file", sorted(SAVED.glob("*.xaio")), ids=lambda file: file.stem)
def test_an_older_file_is_saved_again_in_the_newest_format(file, tmp_path):
    old = Explainer.load(file)
    old.save(tmp_path / "again")
    new = Explainer.load(tmp_path / "again")
    rows = pd.DataFrame(json.loads(file.with_suffix(".json").read_text())["rows"])
    assert (new.fit_id, new.holds_targets) == (old.fit_id, old.holds_targets)
    assert new.explain(rows).reason_codes().equals(old.explain(rows).reason_codes())


def run(*arguments):
    return main(list(map(str, arguments)))


@pytest.mark.parametrize("source", ["clean.csv", "german.csv", "new.parquet"])
@pytest.mark.parametrize("out", ["out.csv", "out.parquet"])
@work_sizes.feeds_read_in_chunks_of(rows=125)  # The last part of a text file is one row.
def test_apply_in_parts(source, out, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    new = NEW.assign(name=[f"{n:03}" for n in range(len(NEW))])
    new.loc[249, ["joined", "income"]] = pd.Timestamp("2020-02-11"), 1.234
    DF.to_csv("past.csv", index=False)
    new.to_csv("clean.csv", index=False)
    new.to_parquet("new.parquet")
    german = new.assign(plan=new["plan"].str.upper()).rename(columns=str.title).iloc[:, ::-1]
    german.to_csv("german.csv", index=False, sep=";", decimal=",", date_format="%d.%m.%Y")

    assert run("explain", "past.csv", "--target", "churn", "--id", "name", "--save", "fit.xaio") == 0
    assert run("apply", "fit.xaio", source, "--out", out, "--top-k", 3) == 0
    expected = Explainer().fit(DF, target_cols="churn", id_col="name").explain(new).reason_codes(3)
    found = pd.read_parquet(out) if out.endswith("parquet") else pd.read_csv(out, dtype={"id": str})
    assert found.pop("worth").tolist() == pytest.approx(expected.pop("worth").tolist(), rel=1e-12)
    assert found.fillna({"flags": ""}).to_dict("list") == expected.to_dict("list")


@work_sizes.feeds_read_in_chunks_of(rows=100)
def test_apply_without_target_id_or_rows(path):
    data, out = path.with_name("new.csv"), path.with_name("out.csv")
    for rows in (250, 1, 0):
        NEW.drop(columns=["name", "churn"]).head(rows).to_csv(data, index=False)
        assert run("apply", path, data, "--out", out, "--number-rows") == 0
        assert pd.read_csv(out)["id"].tolist() == list(range(rows))


def test_apply_keeps_odd_rows_and_reads_as_the_fit_did(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    DF[["plan", "income", "joined", "churn"]].to_csv(
        "a.tsv", index=False, sep="\t", decimal=",", date_format="%d/%m/%Y"
    )
    assert run("explain", "a.tsv", "--target", "churn", "--save", "fit") == 0
    lines = [
        "id\tplan\tincome\tjoined",
        "a\tgold\t2.500\t01/02/2022",
        *(f"{n}\tpro\t9\t" for n in range(60)),
        "z\t\t\t",
    ]
    Path("new.tsv").write_text("\n".join(lines))
    assert run("apply", "fit", "new.tsv", "--out", "out.csv", "--no-feed-check") == 0
    assert "Flagged 1 row as 'plan: unseen'" in capsys.readouterr().out
    first = pd.DataFrame({"plan": ["gold"], "income": [2500], "joined": [pd.Timestamp("2022-02-01")]})
    found = pd.read_csv("out.csv")
    assert (len(found), found["REASON_CODE"][0]) == (
        62,
        Explainer.load("fit").explain(first).reason_codes()["REASON_CODE"][0],
    )


@work_sizes.feeds_read_in_chunks_of(rows=100)
def test_apply_fails_whole(path, capsys):
    data, out = path.with_name("new.csv"), path.with_name("out.csv")
    Explainer("LIDE").fit(DF, target_cols="churn", id_col="name").save(path)  # It needs every column.
    for text, destination, message in [
        (NEW.drop(columns="plan").to_csv(index=False), out, "no column 'plan'"),
        (NEW.to_csv(index=False) + 'a,"b\n', out, "quotes"),
        (NEW.head(1).assign(joined="03/04/2021").to_csv(index=False), out, "--dates"),
        (NEW.to_csv(index=False), data, "would replace the input"),
        (NEW.to_csv(index=False), path.with_name("out.txt"), ".csv or .parquet"),
    ]:
        data.write_text(text)
        assert run("apply", path, data, "--out", destination) == 1
        assert message in capsys.readouterr().err
        assert (set(path.parent.iterdir()), data.read_text()) == ({path, data}, text)


@pytest.mark.slow
@work_sizes.feeds_read_in_chunks_of(rows=1200)
@work_sizes.text_split_in_small_blocks(2**13)
def test_apply_holds_one_part_at_a_time(path):
    peaks = []
    for copies in (3, 24, 96):
        pd.concat([DF] * copies).to_csv(path.with_name("new.csv"), index=False)
        tracemalloc.start()
        assert run("apply", path, path.with_name("new.csv"), "--out", path.with_name("out.csv")) == 0
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]
