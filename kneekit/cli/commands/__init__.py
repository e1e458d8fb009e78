"""One module a command, each with a ``command``. They import the library inside it, so that ``--help`` is quick."""
