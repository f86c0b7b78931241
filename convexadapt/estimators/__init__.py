"""scikit-learn estimators over the programs. They hold no mathematics of their own."""
