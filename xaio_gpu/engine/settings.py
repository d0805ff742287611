"""The checked options of an explainer, and of one fit."""

from dataclasses import dataclass
from pathlib import Path

from .. import backends
from ..common.options import one_of, positive
from ..encoding.roles import Roles
from ..encoding.target_form import TARGET_TYPES


@dataclass(frozen=True)
class FitSettings:
    """The checked options of one fit."""

    engine_name: str
    number_of_features: int | None
    target_type: str
    sample_size: int | None
    display_size: int
    max_work: float
    link: str

    @property
    def learns(self) -> bool:
        """Whether the engine learns its bins and its features from the target."""
        return self.engine_name != "LIDE"

    def keeps_classless(self, roles: Roles) -> bool:
        """XAIoGraphs keeps rows with no class set, so a call in its form, which must give its numbers, does too."""
        return self.engine_name == "LIDE" and roles.listed


@dataclass(frozen=True)
class ExplainerOptions:
    """The options in their one spelling."""

    engine_name: str
    destination: Path | None
    number_of_features: int | None
    link: str
    verbose: bool
    hardware: backends.Hardware
    max_work: float

    def fit_settings(
        self, target_type: str = "auto", sample_size: int | None = None, display_size: int = 100
    ) -> FitSettings:
        """Return these options together with those of one call of `fit`, which are checked here."""
        return FitSettings(
            engine_name=self.engine_name,
            number_of_features=self.number_of_features,
            target_type=one_of("target_type", target_type, TARGET_TYPES),
            sample_size=None if sample_size is None else positive("num_samples_global_expl", sample_size),
            display_size=positive("num_samples_local_expl", display_size),
            max_work=self.max_work,
            link=self.link,
        )
