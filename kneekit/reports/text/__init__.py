"""From a report's characters to tagged sentences: ``normalise``, ``unwrap``, ``tagging`` and ``sections``."""
