"""Permutation, impurity and SHAP importance of fitted models, and the parts of `compare_importances`.

scikit-learn, Treelite and the boosters are imported only when they are used.

Tree SHAP goes from `model_explainer.py` through a model's pipelines and wrappers (`tree_attribution.py`) to each
estimator (`explained_trees.py`), whose trees a `TreeModel` reads and `shapley/tree_shap.py` solves.
"""
