"""From a report's characters to tagged sentences.

The steps are ``encodings``, ``normalise``, ``unwrap``, ``page_breaks``, ``tagging`` and ``sections``.
"""
