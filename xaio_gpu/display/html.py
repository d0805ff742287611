"""An offline HTML file or a notebook's display, made of elements that escape whatever text they are given."""

import base64
import hashlib
import json
import re
from collections.abc import Iterable
from functools import cache
from html import escape
from pathlib import Path
from typing import Union

from ..files.writing import atomic_file
from . import theme

MAX_TEXT_LENGTH = 2000


class Html(str):
    """A string of markup that is safe to put in a page as it is. Any other string is text, and is escaped."""


Content = Union[str, None, Iterable["Content"]]  # noqa: UP007  # A name in quotes has no `|`.
"""What an element may hold: markup, text, None for nothing, or any nesting of those."""


def clipped(text: str) -> str:
    """Return the text cut to MAX_TEXT_LENGTH characters, since a cell of the user's table may hold a whole document."""
    return text[:MAX_TEXT_LENGTH] + ("…" if len(text) > MAX_TEXT_LENGTH else "")


def flattened(content: Content) -> list[Html]:
    """Return the pieces of some content as markup, in order."""
    if isinstance(content, str):
        return [content if isinstance(content, Html) else Html(escape(clipped(content)))]
    return [piece for part in content or () for piece in flattened(part)]


def tag(element: str, *content: Content, **attributes: str | bool | None) -> Html:
    """Return an element, with its text and attributes escaped.

    Write `class_` for the attribute `class`, and `data_x` for `data-x`. An attribute that is False, None or empty is
    left out, and one that is True gets an empty value.
    """
    attribute_text = "".join(
        f' {name.rstrip("_").replace("_", "-")}="{"" if value is True else escape(clipped(value))}"'
        for name, value in attributes.items()
        if value
    )
    if element in ("meta", "link", "input"):  # Void elements have no end tag.
        return Html(f"<{element}{attribute_text}>")
    inside = "".join(flattened(content))
    return Html(f"<{element}{attribute_text}>{inside}</{element}>")


def json_element(name: str, data: object) -> Html:
    """Return an element with the id `name` that holds JSON for the page's script. No text in it can end the element."""
    text = json.dumps(data, separators=(",", ":"), ensure_ascii=False, allow_nan=False)
    return tag("script", Html(text.replace("<", "\\u003c")), id=name, type="application/json")


@cache
def _style_sheet(name: str) -> str:
    return re.sub(r"/\*.*?\*/\n", "", Path(__file__).with_name(name).read_text(encoding="utf-8"))


def _style_of_parts() -> Html:
    """Return the style of key figures and charts, which applies only within an element of the class `xaio`."""
    colours = "".join(f"--{name}: {colour}; " for name, colour in theme.TONES.items())
    return Html(f".xaio {{ {colours}\n{_style_sheet('parts.css')}}}\n")


def in_notebook(title: str, *body: Content) -> str:
    """Return a result's display in a notebook. It needs no script, and leaves the notebook's own style as it is."""
    heading = tag("h3", title, style="font-size:1.3em")
    return str(tag("div", tag("style", _style_of_parts()), heading, body, class_="xaio", style="max-width:60em"))


def write_page(path: Path, title: str, *body: Content, script: Path | None = None) -> None:
    """Write a page, either completely or not at all.

    `script` is a file to embed. The page's security policy lets it run no other, and fetch nothing.
    """
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    code = Html(script.read_text(encoding="utf-8")) if script else None
    if code:
        policy += f"; script-src 'sha256-{base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()}'"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("link", rel="icon", href="data:,"),
        tag("title", title),
        tag("style", _style_of_parts(), Html(_style_sheet("page.css"))),
    )
    main = tag("main", tag("h1", title), body, class_="xaio")
    page = tag("html", head, tag("body", main, code and tag("script", code)), lang="en")
    with atomic_file(path) as staged:
        staged.write_bytes(f"<!doctype html>\n{page}\n".encode(errors="replace"))
