"""Why a figure differs between two groups or periods. docs/gap.md has the method.

| Step | Module |
|---|---|
| the groups or periods | `gap_groups` |
| which columns can be compared, and which mark clusters | `compared_columns`, `overlap`, `summary_table` |
| the surrogates of the target and of the group, which give the cohorts | `adjustment` |
| the sums over all rows | `gap_sums` |
| the figures and their intervals | `estimates`, `contributions` |
| where and when the gap lies | `remainder_segments`, `episodes` |
| the result | `pair_analysis`, `gap_result`, `gap_sentences`; `explain_gap` runs it all |
"""
