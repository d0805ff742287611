"""The Why class: a sentence for each row, from tables of phrases. It takes XAIoGraphs' calls."""

import numbers
import os
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from .common.errors import NotFittedError
from .common.options import one_of
from .encoding.codebook import Coding
from .encoding.target_form import TargetForm
from .explainer import Explainer
from .explanation.explanation import explained_of
from .files import writing
from .reasons.why_sentences import LANGUAGES, TARGET_VALUES, VALUES, Language, WhyWriter, phrasebook, placeholders
from .reasons.wording import cell_text, table_of
from .report import xaioweb
from .tables.table import AnyTable, Table
from .text.labels import loose_key, natural_key, value_names

PhraseTable = AnyTable | str | os.PathLike
PhraseEntry = tuple[str | None, str, str]
_ARGUMENTS = {
    VALUES: ("why_values_semantics", "n_values"),
    TARGET_VALUES: ("why_target_values_semantics", "n_target_values"),
}
_FILE_NAMES = ("values_semantics", "target_values_semantics")


def _count(name: str, value: object) -> int:
    if isinstance(value, numbers.Integral) and not isinstance(value, bool) and int(value) >= 0:
        return int(value)
    raise ValueError(f"{name} is {value!r}. Give a whole number of 0 or more.")


def _lines(source: PhraseTable, role: str, *, by_target: bool) -> list[PhraseEntry]:
    """Its class, feature-value and phrase, for each line that has them."""
    table = table_of(source, "feature_value")
    names = ["target", "feature_value", "reason"][not by_target :]
    table.check(names, f"{role}'")
    cells = zip(*(map(cell_text, table.on_host(name)) for name in names), strict=True)
    return [(line[0] if by_target else None, line[-2], line[-1]) for line in cells if all(line)]  # type: ignore[misc]


def _check_matches(lines: list[PhraseEntry], placeholder: str, codebook: Sequence[Coding], form: TargetForm) -> None:
    """Raise ValueError if a table could word no row, or no row of a class that it seems to misspell."""
    table, count = _ARGUMENTS[placeholder]
    names = [name for coding in codebook for name in value_names(coding.name, coding.labels)]
    if {loose_key(name) for name in names}.isdisjoint(loose_key(value) for _, value, _ in lines):
        has = f"has keys such as {lines[0][1]!r}, but no phrases" if lines else "has no phrases"
        raise ValueError(
            f"{table} {has} for an explained value such as {names[0]!r}. Fill in the tables that "
            f"build_semantic_templates writes, or pass {count}=0."
        )
    position_of = {target: form.find(target) for target, _, _ in lines if target is not None}
    unknown = [target for target, position in position_of.items() if position is None]
    if unknown and len(set(position_of.values()) - {None}) < len(form.names):
        raise ValueError(
            f"{table} has the target {unknown[0]!r}, which is no class. Spell it as one of {form.names[:12]}."
        )


def _given_templates(source: AnyTable | Sequence[str]) -> list[str]:
    if isinstance(source, str):
        source = [source]
    if not isinstance(source, list | tuple | pd.Series):
        table = Table(source)
        source = table.on_host(table.names[0])
    templates = [text for text in map(cell_text, source) if text]
    if not templates:
        raise ValueError("why_templates holds no template. Give a fallback and then the others, or None.")
    for number, template in enumerate(templates):
        for name in placeholders(template) - {"target", VALUES, TARGET_VALUES}:
            raise ValueError(
                f"Template {number} has the placeholder ${name}. Use $target, ${VALUES} or ${TARGET_VALUES}, "
                "and $$ for a dollar sign."
            )
    return templates


def _templates(given: list[str] | None, language: Language, counts: dict[str, int]) -> list[str]:
    """With the fallback first. A lone template is the fallback only if it gives no reasons."""
    fallback, *built_in = language.templates
    wanted = [name for name, count in counts.items() if count]
    if len(wanted) == 1:
        built_in = [language.with_one_list.format(*wanted)]
    if given is None:
        return [fallback, *built_in]
    if len(given) > 1:
        return given
    return [fallback, *given] if placeholders(given[0]) else [*given, *built_in]


class Why:
    """Puts each fitted row's strongest reasons for its class into a sentence.

    Args:
        language: "en" or "es": that of the conjunction, and of the built-in templates.
        explainer: A fitted Explainer.
        why_values_semantics: A table, or a file, of feature_value (such as `gender_male`) and reason.
        why_target_values_semantics: The same with the column target: why the value speaks for that class.
        why_templates: One column, or a list. The first is the fallback, for a row with no reliable reason. The others
            may hold $target, $temp_values_explain and $temp_target_values_explain.
        n_values: The most phrases from the first table.
        n_target_values: The most from the second.
        min_reliability: A row with less gets the fallback.
        destination_path: A folder to which `fit` writes the file for XAIoGraphs' viewer. By default, nothing.
        verbose: Accepted for programs written for XAIoGraphs.
        seed: Fixes which template each row draws.
    """

    def __init__(
        self,
        language: str,
        explainer: Explainer,
        why_values_semantics: PhraseTable,
        why_target_values_semantics: PhraseTable,
        why_templates: AnyTable | Sequence[str] | None = None,
        n_values: int = 2,
        n_target_values: int = 2,
        min_reliability: float = 0.0,
        destination_path: str | os.PathLike | None = None,
        verbose: int = 0,
        *,
        seed: int = 0,
    ) -> None:
        self._language = LANGUAGES[one_of("language", language, tuple(LANGUAGES))]
        if not isinstance(explainer, Explainer):
            raise TypeError(f"explainer is a {type(explainer).__name__}. Give an Explainer.")
        if not (isinstance(min_reliability, int | float | np.number) and 0 <= float(min_reliability) <= 1):
            raise ValueError(f"min_reliability is {min_reliability!r}. Give a number from 0 to 1.")
        self._explainer = explainer
        self._counts = {VALUES: _count("n_values", n_values), TARGET_VALUES: _count("n_target_values", n_target_values)}
        if not any(self._counts.values()):
            raise ValueError("n_values and n_target_values are both 0, which leaves no reason. Raise one of them.")
        self._lines = {
            VALUES: _lines(why_values_semantics, "why_values_semantics", by_target=False),
            TARGET_VALUES: _lines(why_target_values_semantics, "why_target_values_semantics", by_target=True),
        }
        given = None if why_templates is None else _given_templates(why_templates)
        self._templates = _templates(given, self._language, self._counts)
        self._least_reliability = float(min_reliability)
        self._destination = None if destination_path is None else Path(destination_path)
        self._seed = seed
        self._table: pd.DataFrame | None = None

    def _narrator(self, template_index: str | int) -> WhyWriter:
        engine = self._explainer._fit("Why").engine
        is_drawn = template_index == "rand"
        wanted = [name for name, count in self._counts.items() if count]
        for name in wanted:
            _check_matches(self._lines[name], name, engine.codebook, engine.target)
        return WhyWriter(
            books={name: phrasebook(self._lines[name], engine.codebook, engine.target) for name in wanted},
            counts=self._counts,
            templates=self._templates,
            template=None if is_drawn else min(_count("template_index", template_index), len(self._templates) - 1),
            conjunction=self._language.conjunction,
            least_reliability=self._least_reliability,
            seed=self._seed,
            shares_residual=engine.shares_residual,
        )

    def fit(
        self,
        sample_id_column: Hashable = "id",
        sample_id_value: Hashable | None = None,
        template_index: str | int = "rand",
    ) -> Self:
        """Word the rows. The viewer's file always has those of `sample_ids_to_display`.

        Args:
            sample_id_column: Accepted for programs written for XAIoGraphs; the ids are the explainer's.
            sample_id_value: Word just the row with this id.
            template_index: The template for all rows, or "rand" for one drawn by each row's id.
        """
        explainer = self._explainer
        narrator = self._narrator(template_index)
        if self._destination:
            writing.check_folder(self._destination, "destination_path")
        if sample_id_value is None:
            table = explainer._row_explainer("Why").fitted_table(narrator.table, explainer._checked().hardware)
        else:
            table = narrator.table(explained_of(explainer.sample(ids=[sample_id_value])))
        if self._destination:
            shown = narrator.table(explained_of(explainer.sample()))
            ids = (key if isinstance(key, int) else str(key) for key in shown["id"].tolist())
            records = [{"id": key, "reason": reason} for key, reason in zip(ids, shown["reason"], strict=True)]
            records.sort(key=lambda record: natural_key(record["id"]))
            xaioweb.write_files(self._destination, {"local_reason_why": records})
        self._table = table
        return self

    @property
    def why_explanation(self) -> pd.DataFrame:
        """id, reason: a line for every row. After a fit on Dask, it is a Dask DataFrame."""
        if self._table is None:
            raise NotFittedError("why_explanation is not available yet. Call fit() first.")
        return self._table.copy()

    @staticmethod
    def build_semantic_templates(
        explainer: Explainer, destination_template_path: str | os.PathLike = "./", verbose: int = 0
    ) -> None:
        """Write values_semantics.csv and target_values_semantics.csv, with blank reasons to fill in.

        Raises ValueError rather than replace a file in which some are filled in.
        """
        folder = Path(destination_template_path)
        for path in (folder / f"{name}.csv" for name in _FILE_NAMES):
            if path.is_file() and path.stat().st_size and _lines(path, path.name, by_target=False):
                raise ValueError(f"{path} holds phrases, which would be lost. Move it, or give another folder.")
        names = sorted({name for coding in explainer.codebook for name in value_names(coding.name, coding.labels)})
        values = pd.DataFrame({"feature_value": names, "reason": ""})
        targets = pd.DataFrame({"target": sorted(explainer.target.names, key=natural_key)})
        writing.write_tables(folder, zip(_FILE_NAMES, [values, targets.merge(values, how="cross")], strict=True), "csv")
