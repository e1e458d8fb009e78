"""The words: a TOML file a language, and the code that loads them into one index."""
