from kneekit.errors import KneekitError


class BundleError(KneekitError):
    """A wheel that a bundle needs cannot be made or had."""
