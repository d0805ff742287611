"""Reads tables as people save them, in CSV, Excel and Parquet files, and writes output that is safe to open.

`reading` is the entry point. For a text file, `dialect` and `header` find the table. `delimited` has Arrow split it
into cells on several threads, while another checks each chunk's layout (`body`, `ending`) and keeps each repeated text
only once (`chunks`). `spreadsheet` and `parquet` read the other formats.

The cells are parsed by the `text` package, as a frame's are, once `tidy_column` has made them ready. For a fit, `cells`
gathers each column's signs and converts it once. For new rows, `feed_spelling` gathers them chunk by chunk.

`writing` puts output in place only when it is whole, from a hidden folder that `staging` provides.
"""
