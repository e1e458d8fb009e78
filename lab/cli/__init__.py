"""The ``kneekit lab`` commands: the only part of ``lab`` that prints."""
