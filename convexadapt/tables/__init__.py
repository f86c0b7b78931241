"""Turn the tables that people have into matrices of features."""
