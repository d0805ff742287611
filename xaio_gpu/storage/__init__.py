"""The saved file. docs/file-format.md describes it; every version there must keep loading."""

from .saved_file import load, save

__all__ = ["load", "save"]
