"""The options that say how to read a file."""

import argparse
import codecs

from ..files.cells import Spelling
from ..files.reading import Source


def _separator(text: str) -> str:
    if len(text := "\t" if text in ("tab", "\\t") else text) != 1:
        raise argparse.ArgumentTypeError("give one character, or the word tab")
    return text


def _encoding(name: str) -> str:
    try:
        return codecs.lookup(name).name
    except LookupError as error:
        raise argparse.ArgumentTypeError(f"{error}; try utf-8, latin-1 or utf-16") from error


def add_options(parser: argparse.ArgumentParser) -> None:
    """Register them."""
    add = parser.add_argument_group("reading the file").add_argument
    add("--encoding", type=_encoding, default="utf-8", help="default: %(default)s")
    add("--separator", type=_separator, metavar="CHAR", help="default: whichever of , ; tab and | fits the header")
    add("--decimal", choices=[".", ","], metavar="CHAR", help="the decimal mark, if the numbers do not show it")
    add("--dates", choices=["day-first", "month-first"], help="the order, if the dates do not show it")
    add("--missing", nargs="+", metavar="TEXT", help="the cells that count as missing, besides blanks")
    add("--keep-case", action="store_true", help="keep values apart that differ only in letter case")
    add("--sheet", help="the Excel sheet (default: the one with the columns asked for)")


def chosen(options: argparse.Namespace) -> tuple[Source, Spelling]:
    """What the user chose."""
    source = Source(options.file, options.encoding, options.separator, options.sheet)
    return source, Spelling(options.decimal, options.dates, options.missing, options.keep_case)
