"""Reading and writing tables: cells, label tables, and the sidecars that say what their rows are worth."""
