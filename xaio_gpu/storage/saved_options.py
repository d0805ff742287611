"""The settings, the target, the spelling of text and the approved wording in a saved file."""

from ..encoding.target_form import TargetForm
from ..engine.phrasebook import Phrase
from ..engine.settings import FitSettings
from ..results.fit_result import Fit
from ..text.spelling import Reading
from .json_values import Json, all_plain, plain


def describe_settings(fit: Fit) -> Json:
    settings = fit.settings
    described: Json = {
        "engine": settings.engine_name,
        "number_of_features": settings.number_of_features,
        "target_type": settings.target_type,
        "sample_size": settings.sample_size,
        "display_size": settings.display_size,
        "max_work": settings.max_work,
        "link": settings.link,
    }
    columns = {"count_col": fit.engine.count_name, "weight_col": fit.engine.weight_name}
    described |= {key: name for key, name in columns.items() if name is not None}
    return {key: plain(value) for key, value in described.items()}


def read_settings(described: Json) -> FitSettings:
    return FitSettings(
        engine_name=described["engine"],
        number_of_features=described["number_of_features"],
        target_type=described["target_type"],
        sample_size=described["sample_size"],
        display_size=described["display_size"],
        max_work=described["max_work"],
        link=described["link"],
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


def read_phrase(described: Json) -> Phrase:
    return Phrase(
        feature=described["feature"],
        direction=described["direction"],
        value=described["value"],
        target=described["target"],
        code=described["code"],
        text=described["text"],
    )


def describe_reading(reading: Reading) -> Json:
    if reading == Reading():
        return {}
    described = {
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
    return described | {key: value for key, value in by_column.items() if value}


def read_reading(described: Json) -> Reading:
    return Reading(
        missing=described.get("missing"),
        keep_case=described.get("keep_case", False),
        marks=described.get("fitted_marks", ()),
        orders=described.get("fitted_orders", {}),
        column_marks=described.get("column_marks", {}),
        years_from=described.get("years_from", {}),
        in_minutes=described.get("in_minutes", ()),
    )


def describe_target(target: TargetForm) -> Json:
    return {
        "kind": target.kind,
        "columns": all_plain(target.columns),
        "names": all_plain(target.names),
        "mirrored": target.mirrored,
        "low": target.low,
        "high": target.high,
        "keeps_classless": target.keeps_classless,
        "adds_up": target.adds_up,
        "is_capped": target.is_capped,
    }


def read_target(described: Json) -> TargetForm:
    return TargetForm(
        kind=described["kind"],
        columns=described["columns"],
        names=described["names"],
        mirrored=described["mirrored"],
        low=described["low"],
        high=described["high"],
        keeps_classless=described["keeps_classless"],
        adds_up=described.get("adds_up", False),
        is_capped=described.get("is_capped", False),
    )
