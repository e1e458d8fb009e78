"""The release number, which every stored output records."""

__version__ = "0.1.0"
