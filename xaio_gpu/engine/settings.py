"""The checked options of one fit."""

from dataclasses import dataclass

from ..encoding.roles import Roles


@dataclass(frozen=True)
class Settings:
    """The checked options of one fit."""

    engine: str
    number_of_features: int | None
    target_type: str
    sample_size: int | None
    display_size: int
    max_work: float
    link: str

    @property
    def learns(self) -> bool:
        """Whether the engine learns its bins and its features from the target."""
        return self.engine != "LIDE"

    def keeps_classless(self, roles: Roles) -> bool:
        """XAIoGraphs keeps rows with no class set, so a call in its form, which must give its numbers, does too."""
        return self.engine == "LIDE" and roles.listed
