import io
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier

from xaio_gpu import Explainer, compare_importances, permutation_importance, plot, shap_explain

from .helpers import DOWN, UP, customers, intervals

pytest.importorskip("matplotlib").use("Agg")
plt = pytest.importorskip("matplotlib.pyplot")
to_hex = pytest.importorskip("matplotlib.colors").to_hex

AWKWARD = r"cost in $ and $\nope, доход " + "very " * 30 + "long"
DF = customers().rename(columns={"income": AWKWARD, "calls": 7}).replace({"plan": {"pro": r"$\frac$"}})
X = pd.DataFrame({"basic": DF["plan"] == "basic", "income": DF[AWKWARD], "calls": DF[7]})


@pytest.fixture(autouse=True)
def no_show(monkeypatch):
    monkeypatch.setattr(plt, "show", lambda *_, **__: pytest.fail("show was called"))
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def explainer():
    return Explainer().fit(DF, target_cols="churn")


@pytest.fixture(scope="module")
def forest():
    return RandomForestClassifier(5, max_depth=3, random_state=0).fit(X, DF["churn"])


def drawn(ax):
    """All text on the axes, after drawing them for real."""
    ax.figure.savefig(io.BytesIO())
    return [text.get_text() for text in ax.findobj(plt.Text)]


def marks(ax):
    return [line.get_xdata()[0] for line in ax.lines if line.get_label() == "_mark"]


def widths(ax):
    return [bar.get_width() for bar in ax.patches]


@pytest.mark.parametrize("kind", ["classes", "three classes", "amounts", "new rows", "shap"])
@pytest.mark.slow
def test_every_plot_draws_on_the_given_axes(kind, explainer, forest):
    source = {
        "classes": lambda: explainer,
        "three classes": lambda: Explainer().fit(DF, target_cols="plan"),
        "amounts": lambda: Explainer().fit(DF, target_cols=7),
        "new rows": lambda: explainer.explain(DF.drop(columns="churn").assign(plan="gold"), check_feed=False),
        "shap": lambda: shap_explain(forest, X),
    }[kind]()
    feature = "income" if kind == "shap" else AWKWARD
    for draw in (
        plot.importance,
        plot.heatmap,
        plot.waterfall,
        plot.beeswarm,
        lambda s, ax: plot.column(s, feature, ax=ax),
        lambda s, ax: plot.dependence(s, feature, ax=ax),
    ):
        ax = plt.subplots()[1]
        assert draw(source, ax=ax) is ax
        text = " ".join(drawn(ax))
        if draw is not plot.waterfall or kind == "classes":  # A waterfall leaves out what has no effect.
            assert ("missing" in text) == (draw is not plot.importance)  # The first row's income is missing.


def test_bars_are_the_tables_figures_from_zero():
    explainer = Explainer().fit(DF, target_cols="plan")
    ax = plot.importance(explainer)
    assert (widths(ax), ax.get_xlim()[0]) == (explainer.global_explainability["importance"].tolist(), 0)
    levels = explainer.chance_level()["chance_level"].tolist()
    assert marks(ax) == levels
    for source in (explainer, explainer.explain()):
        expected = explainer.global_target_explainability.query("target == 'plus'")["importance"].tolist()
        assert widths(plot.importance(source, "plus")) == pytest.approx(expected)


def test_heatmap_has_bins_in_order_and_missing_last(explainer):
    ax = plot.heatmap(explainer)
    position = explainer.global_explainability["feature"].tolist().index(AWKWARD)
    cells = [text.get_text().split("\n") for text in ax.texts if text.get_position()[1] == position]
    bins = explainer.preparation.set_index("column")["detail"][AWKWARD].split(";")[0].split(", ")
    assert [cell[0] for cell in cells] == ["under 2000", "2000 or more", "missing"]
    means = explainer.global_target_feature_value_explainability.set_index(["target", "feature_value"])["importance"]
    assert cells[0][1].startswith(f"{100 * means['yes', f'{AWKWARD}_{bins[0]}']:+.1f}")
    assert drawn(plot.heatmap(explainer.explain())) == drawn(ax)


def test_waterfall_runs_from_the_base_value_to_what_is_expected(explainer):
    ax, explanation = plot.waterfall(explainer, id=5, target="no"), explainer.explain()
    assert ax.patches[0].get_x() == pytest.approx(explanation.base_values[0], abs=5e-4)
    steps = sorted(filter(None, explanation.values[5, :, 0]), key=abs, reverse=True)
    assert widths(ax)[: len(steps)] == pytest.approx(steps, abs=1e-3)
    *way, reached = (float(text.get_text().split()[0].rstrip("%")) for text in ax.texts)
    assert sum(way) == pytest.approx(reached)
    assert reached == pytest.approx(100 * explanation.worth[5, 0], abs=0.051)
    assert "−" not in " ".join(drawn(ax))


def test_blue_and_orange_only_stand_for_directions(explainer):
    ax = plot.importance(explainer)
    assert {DOWN, UP}.isdisjoint(to_hex(bar.get_facecolor()).upper() for bar in ax.patches)
    ax = plot.waterfall(explainer, id=5)
    assert all(to_hex(bar.get_facecolor()).upper() == (UP if bar.get_width() > 0 else DOWN) for bar in ax.patches[:2])


def test_point_plots_take_a_sample():
    explainer = Explainer().fit(pd.concat([DF] * 20), ["plan", 7], "churn")
    assert len(plot.beeswarm(explainer).collections[0].get_offsets()) == 2000
    assert len(plot.dependence(explainer, 7).collections[0].get_offsets()) == 2000


@pytest.mark.slow
def test_model_plots(forest):
    table = permutation_importance(forest, X, DF["churn"], metric=["auc", "kappa"])
    ax = plot.permutation(table, "Kappa")
    assert widths(ax) == table["importance"].tolist()[3:]
    assert [(high - low) / 2 for low, high in intervals(ax)] == pytest.approx(table["std"][3:].tolist())
    assert {"Permutation", "Impurity", "SHAP", "Data only", "left out"} <= set(
        drawn(plot.methods(compare_importances(DF, "churn")))
    )


def test_errors(explainer):
    for draw, message in [
        (lambda: plot.heatmap(explainer, "Yes"), "no class 'Yes'. Did you mean 'yes'"),
        (lambda: plot.dependence(explainer, "plans"), "Did you mean 'plan'"),
        (lambda: plot.column(explainer, "plans"), "Did you mean 'plan'"),
        (lambda: plot.waterfall(explainer, 400), "there are 400 rows"),
        (lambda: plot.waterfall(explainer, id="x"), "No explained row has the id 'x'"),
    ]:
        with pytest.raises(ValueError, match=message):
            draw()


@pytest.mark.filterwarnings("ignore:::shap", "ignore::FutureWarning")
def test_shaps_own_plots_take_it(forest):
    shap = pytest.importorskip("shap")
    for explanation in (Explainer().fit(customers(), target_cols="churn").explain(), shap_explain(forest, X)):
        converted = explanation.to_shap()
        np.testing.assert_array_equal(converted.values, explanation.values[:, :, 1])
        for draw, part in [
            ("bar", converted),
            ("beeswarm", converted),
            ("waterfall", converted[0]),
            ("scatter", converted[:, "income"]),
        ]:
            getattr(shap.plots, draw)(part, show=False)
            plt.close("all")


def test_no_picture_depends_on_an_earlier_call(tmp_path):
    def pictures(explainer):
        explainer.report(tmp_path / "page.html")
        page = re.sub(r"\d\d:\d\d", "", (tmp_path / "page.html").read_text("utf-8"))
        return page, marks(plot.importance(explainer)), explainer._repr_html_()

    explainer = Explainer().fit(DF, target_cols="plan")
    at_first = pictures(explainer)
    explainer.chance_level(n_shuffles=10**200)
    assert pictures(explainer) == at_first
