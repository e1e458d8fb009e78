"""The optional libraries that exports need."""

import importlib
import io
import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr

from kneekit.errors import ModelError
from kneekit.models.registry import one_line

TO_RUN = ("onnx", "onnxruntime")
TO_EXPORT = (*TO_RUN, "onnxscript")


def import_onnx(names: tuple[str, ...] = TO_RUN) -> None:
    """Call this before importing a module that needs them. Raises ``ModelError`` if one is missing or broken."""
    # ONNX Runtime reports its use to Microsoft, and stores an identifier, unless it finds this when it is imported.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    for name in names:
        try:
            importlib.import_module(name)
        except Exception as error:  # a protobuf of the wrong version raises no ImportError
            raise ModelError(
                f"{name} cannot be imported ({one_line(error)}). Install it with: pip install 'kneekit[onnx]'"
            ) from error


@contextmanager
def quiet_libraries() -> Iterator[None]:
    """The exporter and the quantiser warn of their own insides, and print a whole graph when they fail."""
    was_disabled, handler = logging.root.manager.disable, logging.NullHandler()
    logging.disable()
    logging.root.addHandler(handler)  # or the quantiser's first message would configure the caller's logging
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.root.removeHandler(handler)
        logging.disable(was_disabled)
