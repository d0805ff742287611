"""The Shapley values of the surrogate. docs/method.md defines them, under "Direct" and "Smoothed".

A fit goes through these steps:

1. `axis_layout` restates the surrogate's axes over `inputs`, the integer codes that can be read from any row.
2. `cell_counts` counts all the fitted rows in the cells of the tables.
3. `solving` makes each table a cohort game (`games`), and adds the games of `proxy_players` for `smoothed`.
4. `table_sum` looks a row's Shapley values up in the solved games, and `target_units` converts them.
   `support` finds how many fitted rows they rest on.

LIDE's one large game is solved in `backends/`. Only its limits are here, in `lide_limits`.
"""
