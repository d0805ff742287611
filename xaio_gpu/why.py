"""The `Why` class: a sentence for each fitted row, from tables of phrases. It accepts XAIoGraphs' calls."""

import numbers
import os
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from .common.errors import NotFittedError
from .common.options import check_choice
from .encoding.codebook import Coding
from .encoding.target_form import TargetForm
from .explainer import Explainer
from .explanation.explanation import explained_of
from .files import writing
from .reasons.why_sentences import (
    LANGUAGES,
    TARGET_VALUES,
    VALUES,
    Language,
    PhraseEntry,
    WhyWriter,
    build_phrasebook,
    placeholders,
)
from .reasons.wording import cell_text, read_table_or_file
from .report import xaioweb
from .tables.frames import AnyTable
from .tables.table import Table
from .text.labels import loose_key, natural_key, value_names

PhraseTable = AnyTable | str | os.PathLike
# For each placeholder, the names of the arguments that give its table and its number of phrases.
_ARGUMENT_NAMES = {
    VALUES: ("why_values_semantics", "n_values"),
    TARGET_VALUES: ("why_target_values_semantics", "n_target_values"),
}
_FILE_NAMES = ("values_semantics", "target_values_semantics")


def _checked_count(name: str, value: object) -> int:
    if isinstance(value, numbers.Integral) and not isinstance(value, bool) and int(value) >= 0:
        return int(value)
    raise ValueError(f"{name} is {value!r}. Give a whole number of 0 or more.")


def _read_entries(source: PhraseTable, table_name: str, *, has_classes: bool) -> list[PhraseEntry]:
    """Return the rows of a table of phrases that are completely filled in. `table_name` is for messages."""
    table = read_table_or_file(source, "feature_value")
    columns = ["target", "feature_value", "reason"] if has_classes else ["feature_value", "reason"]
    table.check_columns(columns, f"{table_name}'")
    entries = []
    for cells in zip(*(map(cell_text, table.host_column(name)) for name in columns), strict=True):
        if all(cells):
            entries.append(PhraseEntry(*cells) if has_classes else PhraseEntry(None, *cells))
    return entries


def _check_entries(entries: list[PhraseEntry], placeholder: str, codebook: Sequence[Coding], form: TargetForm) -> None:
    """Raise ValueError if a table has no phrase for any explained value, or seems to misspell a class.

    An unknown class passes if the table also has every class of the fit, since it is then no misspelling.
    """
    table_name, count_name = _ARGUMENT_NAMES[placeholder]
    names = [name for coding in codebook for name in value_names(coding.name, coding.labels)]
    if {loose_key(name) for name in names}.isdisjoint(loose_key(entry.feature_value) for entry in entries):
        problem = f"has keys such as {entries[0].feature_value!r}, but no phrases" if entries else "has no phrases"
        raise ValueError(
            f"{table_name} {problem} for an explained value such as {names[0]!r}. Fill in the tables that "
            f"build_semantic_templates writes, or pass {count_name}=0."
        )
    position_of = {name: form.find_class(name) for name, _, _ in entries if name is not None}
    unknown = [name for name, class_position in position_of.items() if class_position is None]
    if unknown and len(set(position_of.values()) - {None}) < len(form.names):
        raise ValueError(
            f"{table_name} has the target {unknown[0]!r}, which is no class. Spell it as one of {form.names[:12]}."
        )


def _read_templates(source: AnyTable | Sequence[str]) -> list[str]:
    """Return the templates in a string, a list or a table's first column. Raise ValueError for a wrong placeholder."""
    if isinstance(source, str):
        source = [source]
    if not isinstance(source, list | tuple | pd.Series):
        table = Table(source)
        source = table.host_column(table.names[0])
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


def _complete_templates(given: list[str] | None, language: Language, max_phrases: dict[str, int]) -> list[str]:
    """Return the fallback and then the other templates, taking whichever of the two is not given from the language.

    A single given template is the fallback only if it has no placeholder.
    """
    fallback, *built_in = language.templates
    wanted = [placeholder for placeholder, count in max_phrases.items() if count]
    if len(wanted) == 1:
        built_in = [language.one_list_template.format(*wanted)]
    if given is None:
        return [fallback, *built_in]
    if len(given) > 1:
        return given
    return [fallback, *given] if placeholders(given[0]) else [*given, *built_in]


class Why:
    """A sentence for each fitted row, which gives the strongest reasons for its class in your own phrases.

    A row's reasons are the feature values that make its class more likely. A value is cited only if it has a phrase in
    each table that is used. `build_semantic_templates` writes both tables for you to fill in. Call `fit`, and then read
    `why_explanation`. For new rows, use `Explanation.reason_codes` instead.

    Args:
        language: "en" or "es", for the built-in templates and the word "and".
        explainer: A fitted Explainer.
        why_values_semantics: A table, or its file, that describes each value. Its columns are `feature_value`, such as
            "gender_female", and `reason`, such as "being a woman".
        why_target_values_semantics: A table, or its file, that says why each value speaks for a class. Its columns are
            `target`, `feature_value` and `reason`.
        why_templates: Your own sentences, as a list or a table of one column. The first is the fallback, for a row with
            no reliable reason. In the others, $target stands for the class, $temp_values_explain for phrases from
            `why_values_semantics`, and $temp_target_values_explain for phrases from `why_target_values_semantics`.
            Write $$ for a dollar sign. By default, the language's built-in templates are used.
        n_values: The most phrases that a sentence takes from `why_values_semantics`. With 0, that table is not used.
        n_target_values: The most phrases that it takes from `why_target_values_semantics`.
        min_reliability: The reliability, from 0 to 1, below which a row gets the fallback.
        destination_path: A folder to which `fit` writes local_reason_why.json, for XAIoGraphs' viewer. By default,
            nothing is written.
        verbose: Ignored. It is accepted so that programs written for XAIoGraphs run.
        seed: The seed by which each row draws its template.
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
        self._language = LANGUAGES[check_choice("language", language, tuple(LANGUAGES))]
        if not isinstance(explainer, Explainer):
            raise TypeError(f"explainer is a {type(explainer).__name__}. Give an Explainer.")
        if not (isinstance(min_reliability, int | float | np.number) and 0 <= float(min_reliability) <= 1):
            raise ValueError(f"min_reliability is {min_reliability!r}. Give a number from 0 to 1.")
        self._explainer = explainer
        self._max_phrases = {
            VALUES: _checked_count("n_values", n_values),
            TARGET_VALUES: _checked_count("n_target_values", n_target_values),
        }
        if not any(self._max_phrases.values()):
            raise ValueError("n_values and n_target_values are both 0, which leaves no reason. Raise one of them.")
        self._entries = {
            VALUES: _read_entries(why_values_semantics, "why_values_semantics", has_classes=False),
            TARGET_VALUES: _read_entries(why_target_values_semantics, "why_target_values_semantics", has_classes=True),
        }
        given = None if why_templates is None else _read_templates(why_templates)
        self._templates = _complete_templates(given, self._language, self._max_phrases)
        self._min_reliability = float(min_reliability)
        self._destination = None if destination_path is None else Path(destination_path)
        self._seed = seed
        self._table: pd.DataFrame | None = None

    def _writer(self, template_index: str | int) -> WhyWriter:
        """Check the tables of phrases against the explainer's fit, and return the maker of the sentences."""
        engine = self._explainer._fit("Why").engine
        phrasebooks = {}
        for placeholder, entries in self._entries.items():
            if self._max_phrases[placeholder]:
                _check_entries(entries, placeholder, engine.codebook, engine.target)
                phrasebooks[placeholder] = build_phrasebook(entries, engine.codebook, engine.target)
        template_position = None
        if template_index != "rand":
            template_position = min(_checked_count("template_index", template_index), len(self._templates) - 1)
        return WhyWriter(
            phrasebooks=phrasebooks,
            max_phrases=self._max_phrases,
            templates=self._templates,
            template_position=template_position,
            conjunction=self._language.conjunction,
            min_reliability=self._min_reliability,
            seed=self._seed,
            shares_residual=engine.shares_residual,
        )

    def fit(
        self,
        sample_id_column: Hashable = "id",
        sample_id_value: Hashable | None = None,
        template_index: str | int = "rand",
    ) -> Self:
        """Build the sentences for `why_explanation`, and return this object.

        If there is a `destination_path`, also write the viewer's file. That file holds the rows of the explainer's
        `sample_ids_to_display`, whatever `sample_id_value` is.

        Args:
            sample_id_column: Ignored, since the ids are the explainer's. It is accepted so that programs written for
                XAIoGraphs run.
            sample_id_value: The id of one row, to build only its sentence. By default, every fitted row gets one.
            template_index: The position of the template to use for all rows, or "rand" to draw one for each row, by its
                id and the seed. Position 0 is the fallback, and a position past the end means the last template.
        """
        explainer = self._explainer
        writer = self._writer(template_index)
        if self._destination:
            writing.check_folder(self._destination, "destination_path")
        if sample_id_value is None:
            table = explainer._row_explainer("Why").fitted_table(writer.table, explainer._checked_options().hardware)
        else:
            table = writer.table(explained_of(explainer.sample(ids=[sample_id_value])))
        if self._destination:
            xaioweb.write_files(self._destination, xaioweb.why_files(writer.table(explained_of(explainer.sample()))))
        self._table = table
        return self

    @property
    def why_explanation(self) -> pd.DataFrame:
        """The sentences: a table with the columns `id` and `reason`, and a row for each row that `fit` covered.

        If the explainer was fitted on Dask, the table of all rows is a Dask DataFrame.
        """
        if self._table is None:
            raise NotFittedError("why_explanation is not available yet. Call fit() first.")
        return self._table.copy()

    @staticmethod
    def build_semantic_templates(
        explainer: Explainer, destination_template_path: str | os.PathLike = "./", verbose: int = 0
    ) -> None:
        """Write the two tables of phrases for an explainer's values, with the column `reason` blank for you to fill in.

        Args:
            explainer: A fitted Explainer.
            destination_template_path: The folder for values_semantics.csv and target_values_semantics.csv.
            verbose: Ignored. It is accepted so that programs written for XAIoGraphs run.

        Raises:
            ValueError: If one of those files already holds phrases, which would be lost.
        """
        folder = Path(destination_template_path)
        for path in (folder / f"{name}.csv" for name in _FILE_NAMES):
            if path.is_file() and path.stat().st_size and _read_entries(path, path.name, has_classes=False):
                raise ValueError(f"{path} holds phrases, which would be lost. Move it, or give another folder.")
        names = sorted({name for coding in explainer.codebook for name in value_names(coding.name, coding.labels)})
        values = pd.DataFrame({"feature_value": names, "reason": ""})
        targets = pd.DataFrame({"target": sorted(explainer.target.names, key=natural_key)})
        writing.write_tables(folder, zip(_FILE_NAMES, [values, targets.merge(values, how="cross")], strict=True), "csv")
