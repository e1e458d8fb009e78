"""The release number, which every stored output records."""

__version__ = "0.2.0"
