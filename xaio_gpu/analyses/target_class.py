"""The choice of the class of the target that an analysis looks at."""

from collections.abc import Hashable

from ..encoding.target_form import TargetForm


def find_class(form: TargetForm, name: Hashable | None) -> int:
    """Return the position of the class that `name` stands for in any spelling, or raise ValueError.

    None stands for the target's default class, such as the "yes" of two.
    """
    position = None if name is None else form.find_class(name)
    return form.class_position(name) if position is None else position
