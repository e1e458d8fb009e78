"""From stacks to slots to uint8 volumes in the canonical view. ``study.prepare_study`` is the one way to pixels."""
