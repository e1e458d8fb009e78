"""Where the user's tables come in: as files, packages, DataFrames or label tables, each under a name."""
