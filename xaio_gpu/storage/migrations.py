"""Brings the description in a file of an older format up to the newest."""

import math

from ..text.time_zones import UTC_OR_LOCAL
from .json_values import Json


def _from_format_1(described: Json) -> Json:
    """The description as format 2 has it. The arrays are the same in both."""
    codebook = []
    for position, entry in enumerate(described["codebook"]):
        # If the file does not say, a pool of text may hold other spellings, unless the command had tidied them.
        is_text = all(isinstance(label, str | None) for label in entry["labels"])
        may_be_exact = entry["pooled"] and is_text and not described["reading"]
        exact = described["exact"][position] if "exact" in described else may_be_exact
        name = described["candidates"][described["selected"][position]]
        codebook.append({**entry, "name": name, "exact": exact, "zone": None, "apart": [], "usual": None})
    return described | {
        "fit_id": None,
        "wording": [],
        "codebook": codebook,
        "target": {**described["target"], "keeps_classless": described.get("keeps_classless", False)},
        "prior": described["prior"] and {**described["prior"], "least": 1.0, "ceiling": 1.0, "curve": None},
        "fidelity": math.nan,
        "findings": None,
    }


def _coding_from_format_2(entry: Json) -> Json:
    """Format 2 ends a span with figures that are no longer used, and gives local times the zone UTC."""
    usual = entry["usual"]
    changes = {"usual": usual and usual | {"span": usual["span"] and usual["span"][:3]}}
    if "parts" in entry:
        changes["parts"] = list(map(_coding_from_format_2, entry["parts"]))
    elif entry["zone"] == "UTC":
        changes["zone"] = UTC_OR_LOCAL
    return entry | changes


def _from_format_2(described: Json) -> Json:
    """The description as format 3 has it."""
    return described | {
        "codebook": list(map(_coding_from_format_2, described["codebook"])),
        "settings": described["settings"] | {"link": "auto"},
        "fidelity": [described["fidelity"]],
    }


def migrated(described: Json, version: int) -> Json:
    """Return the description in the newest format."""
    for migrate in (_from_format_1, _from_format_2)[version - 1 :]:
        described = migrate(described)
    return described
