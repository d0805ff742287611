"""The one parser of numbers, dates, durations and labels, for files and frames alike.

A column of text is read in three steps. First, `detection` gathers the column's *signs*: counts and examples of how its
values are written, from which follows its unit, if it has one. Signs add up over disjoint sets of values, so they can
be gathered piecemeal. Second, `settling` decides the column's `Spelling`, such as its decimal mark and date order.
Third, `parsing` reads each value by itself, given that spelling.

A fit gathers the signs by passes, in `profiling.text_columns` and `profiling.decimal_marks`. The command gathers them
in `files.cells`, and converts a file's columns once. New rows are read by the fit's spelling, in `encoding.matching`
and `files.feed_spelling`.

`numerals`, `dates`, `days` and `durations` hold the patterns. They are tried on the texts' *shapes*, such as `11.11`,
of which millions of numbers have a few dozen: see `shapes`.
"""
