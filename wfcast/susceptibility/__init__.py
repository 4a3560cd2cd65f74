"""Where fires tend to occur, and why: a random forest, its validation and its exact SHAP values."""
