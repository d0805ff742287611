"""Global importance of a fitted model. scikit-learn, shap and the boosters are imported only when used."""
