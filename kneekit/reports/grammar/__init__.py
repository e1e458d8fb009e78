"""From tagged sentences to claims about findings.

``descriptions`` and ``rewriting`` make each sentence plain, and ``parsing`` turns it into claims. ``addenda`` and
``placing`` then weigh the claims against each other, and ``knees`` and ``verdict`` judge the whole report.
"""
