"""The user's table, in memory, on a GPU or on Dask, and the passes that can be run over it.

To support another kind of frame, go to `frames.py`. The rest of the package sees a frame through `table.Table`, a
column as one of the two forms in `column_forms.py`, and a table's rows through the passes of `source.py`.
"""
