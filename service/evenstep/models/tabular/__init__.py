"""Models of a flat row of features: scikit-learn, LightGBM and XGBoost."""
