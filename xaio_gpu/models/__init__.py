"""Permutation, impurity and SHAP importance of fitted models, and the parts of `compare_importances`.

scikit-learn, shap, XGBoost and LightGBM are imported only when they are used.
"""
