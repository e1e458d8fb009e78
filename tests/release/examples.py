"""The examples of release 0.1.0, and the options that make them quick. Nothing here reads today's manual."""

import shlex
import tomllib
from pathlib import Path

from tests.support import MICRO, flags

PAGES = tomllib.loads(Path(__file__).with_name("examples.toml").read_text(encoding="utf-8"))

_SMALL_MODEL = flags([*MICRO, "model.encoder=small_cnn", "model.pretrained=false", "model.trained_blocks=all"])
_QUICK = {  # `train` starts from the cache's recipe, so it inherits the small model
    "bench": [*_SMALL_MODEL, "--workers", "1"],
    "cache": [*_SMALL_MODEL, "--set", "train.epochs=1", "--workers", "1"],
    "predict": ["--workers", "1"],
    "scan": ["--workers", "1"],
    "link": ["--workers", "1"],
}


def quick(command):
    """The arguments of a documented command line, followed by options that shrink its work."""
    arguments = shlex.split(command)[1:]
    return [*arguments, *_QUICK.get(arguments[0], [])]
