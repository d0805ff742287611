"""The checked options of an explainer, and of one fit."""

from dataclasses import dataclass
from pathlib import Path

from .. import backends
from ..common.options import check_choice, check_positive_int
from ..encoding.roles import Roles
from ..encoding.target_form import TARGET_TYPES


@dataclass(frozen=True)
class FitSettings:
    """The checked options of one fit, which are saved with it."""

    engine_name: str
    number_of_features: int | None
    target_type: str
    sample_size: int | None  # the argument `num_samples_global_expl`
    display_size: int  # the argument `num_samples_local_expl`
    max_work: float
    link: str

    @property
    def uses_surrogate(self) -> bool:
        """Whether the engine learns a surrogate, and with it its bins and its features. LIDE does not."""
        return self.engine_name != "LIDE"

    def keeps_classless(self, roles: Roles) -> bool:
        """Return whether rows in which no class is set are kept.

        XAIoGraphs keeps them. So does LIDE when the features are listed, since such a call must give XAIoGraphs'
        numbers.
        """
        return self.engine_name == "LIDE" and roles.has_feature_list


@dataclass(frozen=True)
class ExplainerOptions:
    """The arguments of the Explainer's constructor, checked and in their canonical spelling."""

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
            target_type=check_choice("target_type", target_type, TARGET_TYPES),
            sample_size=None if sample_size is None else check_positive_int("num_samples_global_expl", sample_size),
            display_size=check_positive_int("num_samples_local_expl", display_size),
            max_work=self.max_work,
            link=self.link,
        )
