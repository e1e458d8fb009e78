"""From a report's characters to tagged sentences.

The steps are ``encodings``, ``normalise``, ``forms``, ``unwrap``, ``page_breaks``, ``tagging`` and ``sections``.
"""
