"""The command's files: tables as people save them, and results that are safe to open."""
