"""The cache: a folder of self-describing, memory-mappable files, one a study."""
