"""The surrogate's small cohort games, and how their Shapley values become a row's."""
