"""How results are shown: charts, and the HTML of pages and notebooks. Nothing here knows what a result means.

A chart is described once, in `charts.py`, with all its figures, words, ticks and colours. `html_charts.py` sets that
description in a page, and `plot/chart_drawing.py` on Matplotlib's axes.
"""
