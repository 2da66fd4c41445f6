"""How well a model predicts: on test rows, over folds, beside other models."""
