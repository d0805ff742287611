"""The parts of a saved file that hold the settings, the approved wording, the spelling of text and the target."""

from ..encoding.target_form import TargetForm
from ..engine.phrasebook import Phrase
from ..engine.settings import FitSettings
from ..results.fit_result import Fit
from ..text.spelling import Reading
from .json_values import Json, to_json, to_json_list


def describe_settings(fit: Fit) -> Json:
    settings = fit.settings
    entry: Json = {
        "engine": settings.engine_name,
        "number_of_features": settings.number_of_features,
        "target_type": settings.target_type,
        "sample_size": settings.sample_size,
        "display_size": settings.display_size,
        "max_work": settings.max_work,
        "link": settings.link,
    }
    columns = {"count_col": fit.engine.count_name, "weight_col": fit.engine.weight_name}
    entry |= {key: name for key, name in columns.items() if name is not None}
    return {key: to_json(value) for key, value in entry.items()}


def read_settings(entry: Json) -> FitSettings:
    return FitSettings(
        engine_name=entry["engine"],
        number_of_features=entry["number_of_features"],
        target_type=entry["target_type"],
        sample_size=entry["sample_size"],
        display_size=entry["display_size"],
        max_work=entry["max_work"],
        link=entry["link"],
    )


def describe_phrase(phrase: Phrase) -> Json:
    return {
        "feature": phrase.feature,
        "direction": phrase.direction,
        "value": phrase.value,
        "target": phrase.target,
        "code": phrase.code,
        "text": phrase.text,
    }


def read_phrase(entry: Json) -> Phrase:
    return Phrase(
        feature=entry["feature"],
        direction=entry["direction"],
        value=entry["value"],
        target=entry["target"],
        code=entry["code"],
        text=entry["text"],
    )


def describe_reading(reading: Reading) -> Json:
    if reading == Reading():
        return {}
    entry = {
        "missing": reading.missing,
        "keep_case": reading.keep_case,
        "fitted_marks": reading.marks,
        "fitted_orders": reading.orders,
    }
    by_column = {
        "column_marks": reading.column_marks,
        "years_from": reading.years_from,
        "in_minutes": reading.in_minutes,
    }
    return entry | {key: value for key, value in by_column.items() if value}


def read_reading(entry: Json) -> Reading:
    return Reading(
        missing=entry.get("missing"),
        keep_case=entry.get("keep_case", False),
        marks=entry.get("fitted_marks", ()),
        orders=entry.get("fitted_orders", {}),
        column_marks=entry.get("column_marks", {}),
        years_from=entry.get("years_from", {}),
        in_minutes=entry.get("in_minutes", ()),
    )


def describe_target(target: TargetForm) -> Json:
    return {
        "kind": target.kind,
        "columns": to_json_list(target.columns),
        "names": to_json_list(target.names),
        "mirrored": target.mirrored,
        "low": target.low,
        "high": target.high,
        "keeps_classless": target.keeps_classless,
        "adds_up": target.adds_up,
        "is_capped": target.is_capped,
    }


def read_target(entry: Json) -> TargetForm:
    return TargetForm(
        kind=entry["kind"],
        columns=entry["columns"],
        names=entry["names"],
        mirrored=entry.get("mirrored", False),
        low=entry.get("low", 0.0),
        high=entry.get("high", 1.0),
        keeps_classless=entry.get("keeps_classless", False),
        adds_up=entry.get("adds_up", False),
        is_capped=entry.get("is_capped", False),
    )
