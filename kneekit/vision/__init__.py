"""The image reader: a vision model labels each study from contact sheets of its slices, with the report as a hint.

``studies`` finds each study in the cache, ``layout`` chooses its slices and words their captions, and ``drawing`` makes
the pictures. ``question`` is the request and the check of its answer, and ``reader`` turns the answers into labels.
The calls, the journal and the key are those of :mod:`kneekit.reports.llm`.
"""
