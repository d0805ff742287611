"""The saved file, which docs/file-format.md specifies. Every format there must keep loading.

Every key of the file and the order of every list in it are spelt out in this package, and must never change. So the
fields of the classes that are saved can be renamed without changing the format.
"""

from .saved_file import load, save

__all__ = ["load", "save"]
