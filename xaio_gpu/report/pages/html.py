"""One offline HTML file, from elements that escape whatever text they are given."""

import base64
import hashlib
import json
from collections.abc import Iterable
from html import escape
from pathlib import Path
from typing import Union

from ...files.writing import whole_file
from .. import theme

LONGEST_TEXT = 2000


class Html(str):
    """Markup that `tag` made. Any other string is text."""


Content = Union[str, None, Iterable["Content"]]  # noqa: UP007  # A name in quotes has no `|`.


def clipped(text: str) -> str:
    """A cell of a table may hold a whole document."""
    return text[:LONGEST_TEXT] + ("…" if len(text) > LONGEST_TEXT else "")


def _markup(content: Content) -> str:
    if isinstance(content, str):
        return content if isinstance(content, Html) else escape(clipped(content))
    return "".join(map(_markup, content or ()))


def tag(element: str, *content: Content, **attributes: str | bool | None) -> Html:
    """An element. `class_` stands for `class`, and `data_x` for `data-x`. An attribute of False or None is left out."""
    spelled = "".join(
        f' {name.rstrip("_").replace("_", "-")}="{"" if value is True else escape(clipped(value))}"'
        for name, value in attributes.items()
        if value
    )
    is_void = element in ("meta", "link", "input")
    return Html(f"<{element}{spelled}>" + ("" if is_void else f"{_markup(content)}</{element}>"))


def as_data(name: str, data: object) -> Html:
    """JSON for the page's script, in which no text can end the element."""
    text = json.dumps(data, separators=(",", ":"), ensure_ascii=False, allow_nan=False)
    return tag("script", Html(text.replace("<", "\\u003c")), id=name, type="application/json")


def _asset(name: str) -> Html:
    return Html(Path(__file__).with_name(name).read_text(encoding="utf-8"))


def write(path: Path, title: str, *body: Content, script: str | None = None) -> None:
    """Write the page, in one step. It may fetch nothing, and run nothing but the script of that name."""
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    code = script and _asset(script)
    if code:
        policy += f"; script-src 'sha256-{base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()}'"
    colours = "; ".join(f"--{name}: {colour}" for name, colour in theme.TONES.items())
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("link", rel="icon", href="data:,"),
        tag("title", title),
        tag("style", Html(f":root {{ {colours} }}\n"), _asset("page.css")),
    )
    page = tag("html", head, tag("body", tag("main", tag("h1", title), body), code and tag("script", code)), lang="en")
    with whole_file(path) as staged:
        staged.write_bytes(f"<!doctype html>\n{page}\n".encode(errors="replace"))
