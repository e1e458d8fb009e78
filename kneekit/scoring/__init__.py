"""Label tables, AUC, ranks and folds."""
