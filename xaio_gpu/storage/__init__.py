"""The saved file. docs/file-format.md describes it; every version there must keep loading."""

from .file import load, save

__all__ = ["load", "save"]
