"""Several sources' labels made into one, and what can be told about the sources with no truth at hand."""
