"""The upgrade of an older file's description to the newest format."""

import math

from ..text.time_zones import UTC_OR_LOCAL
from .json_values import Json


def _from_format_1(description: Json) -> Json:
    """Return a description of format 1 as format 2 has it. The arrays are the same in both."""
    codebook = []
    for position, entry in enumerate(description["codebook"]):
        # If the file does not say, a pool of text may hold other spellings, unless the command had tidied them.
        is_text = all(isinstance(label, str | None) for label in entry["labels"])
        may_be_exact = entry["pooled"] and is_text and not description["reading"]
        exact = description["exact"][position] if "exact" in description else may_be_exact
        name = description["candidates"][description["selected"][position]]
        codebook.append({**entry, "name": name, "exact": exact, "zone": None, "apart": [], "usual": None})
    return description | {
        "fit_id": None,
        "wording": [],
        "codebook": codebook,
        "target": {**description["target"], "keeps_classless": description.get("keeps_classless", False)},
        "prior": description["prior"] and {**description["prior"], "least": 1.0, "ceiling": 1.0, "curve": None},
        "fidelity": math.nan,
        "findings": None,
    }


def _coding_from_format_2(entry: Json) -> Json:
    """Return a coding's entry as format 3 has it.

    Format 2 ends a span with figures that are no longer used, and gives local times the zone UTC.
    """
    usual = entry["usual"]
    changes = {"usual": usual and usual | {"span": usual["span"] and usual["span"][:3]}}
    if "parts" in entry:
        changes["parts"] = list(map(_coding_from_format_2, entry["parts"]))
    elif entry["zone"] == "UTC":
        changes["zone"] = UTC_OR_LOCAL
    return entry | changes


def _from_format_2(description: Json) -> Json:
    """Return a description of format 2 as format 3 has it."""
    return description | {
        "codebook": list(map(_coding_from_format_2, description["codebook"])),
        "settings": description["settings"] | {"link": "auto"},
        "fidelity": [description["fidelity"], math.nan, math.nan],
    }


def migrated(description: Json, version: int) -> Json:
    """Return a description of format `version` as the newest format has it."""
    for migrate in (_from_format_1, _from_format_2)[version - 1 :]:
        description = migrate(description)
    return description
