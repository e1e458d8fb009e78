"""Studies as stacks of slices, each with an order, a plane, a contrast and a side. No file format is known here.

A ``StudyReader`` (``reader``) turns files into the frozen records of ``records``. ``stack`` sorts those into stacks,
and ``study`` finds the knees among them.
"""
