"""The Explainer's options. As in scikit-learn, they are kept as they were given, and checked when they are used."""

import inspect
import os
from pathlib import Path
from typing import Any, Self

import numpy as np

from . import backends
from .common.errors import Option, OptionError
from .common.options import check_choice, check_positive_int, import_optional
from .engine.settings import ExplainerOptions
from .shapley.lide_limits import DEFAULT_MAX_WORK
from .surrogate.links import LINK_CHOICES
from .tables.table import suggest_name

ENGINES = ("direct", "smoothed", "LIDE")
DEFAULT_LIDE_FEATURES = 8


class Parameters:
    """The arguments of the Explainer's constructor, as attributes that may be set at any time."""

    def __init__(
        self,
        importance_engine: str = "direct",
        destination_path: str | os.PathLike | None = None,
        number_of_features: int | None = None,
        verbose: int = 0,
        *,
        link: str = "auto",
        backend: str = "auto",
        threads: int | None = None,
        memory_budget: int | None = None,
        max_work: float = DEFAULT_MAX_WORK,
    ) -> None:
        self.importance_engine = importance_engine
        self.destination_path = destination_path
        self.number_of_features = number_of_features
        self.verbose = verbose
        self.link = link
        self.backend = backend
        self.threads = threads
        self.memory_budget = memory_budget
        self.max_work = max_work
        self._checked_options()

    def _checked_options(self) -> ExplainerOptions:
        """Return the options in their canonical spelling. Raise ValueError for any that is not valid."""
        if not isinstance(self.destination_path, str | os.PathLike | None):
            raise ValueError(f"destination_path is {self.destination_path!r}. Give a folder's path, or None.")
        if not isinstance(self.verbose, int | float | np.integer):
            raise ValueError(f"verbose is {self.verbose!r}. Give 0, or 1 for progress bars.")
        engine = check_choice("importance_engine", self.importance_engine, ENGINES)
        link = check_choice("link", self.link, LINK_CHOICES)
        if engine == "LIDE" and link not in ("auto", "identity"):
            raise OptionError(
                Option("link"), f" is {link!r}, but LIDE has no link. Leave it out, or choose another engine."
            )
        number = self.number_of_features
        if number is None and engine == "LIDE":
            number = DEFAULT_LIDE_FEATURES
        return ExplainerOptions(
            engine_name=engine,
            link=link,
            destination=None if self.destination_path is None else Path(self.destination_path),
            number_of_features=None if number is None else check_positive_int("number_of_features", number),
            verbose=self.verbose > 0,
            hardware=backends.checked_hardware(self.backend, self.threads, self.memory_budget),
            max_work=self.max_work if self.max_work == np.inf else check_positive_int("max_work", self.max_work),
        )

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments by name. `deep` is accepted for scikit-learn, and has no effect."""
        _, *names = inspect.signature(Parameters.__init__).parameters
        return {name: getattr(self, name) for name in names}

    def set_params(self, **options: object) -> Self:
        """Change some of the constructor's arguments, and return the explainer. Any existing fit is kept."""
        known = list(self.get_params())
        for name in options:
            if name not in known:
                raise ValueError(f"There is no option {name!r}. {suggest_name(name, known, 'options')}")
        vars(self).update(options)
        return self

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self.get_params().items())
        return f"{type(self).__name__}({arguments})"

    def __getstate__(self) -> dict[str, object]:
        """Return a state with "auto" in place of "cuda", since a pickle may be opened where there is no GPU."""
        return {**vars(self), "backend": "auto" if str(self.backend).casefold() == "cuda" else self.backend}

    def __sklearn_tags__(self) -> object:
        """Return the estimator tags that scikit-learn asks for."""
        utils = import_optional("sklearn.utils")
        return utils.Tags(estimator_type=None, target_tags=utils.TargetTags(required=True))
