"""kneekit's wheel, packed from the files that are running.

No source tree, build tool or index is needed, and the notebook gets exactly the code that made the bundle.
"""

import re
import zipfile
from fnmatch import fnmatchcase
from importlib import metadata
from pathlib import Path
from typing import Any

from wheel.wheelfile import WheelFile

from kneekit.bundling.errors import BundleError
from kneekit.version import __version__

_ROOT = Path(__file__).parents[2]
_PACKAGES = ("kneekit", "lab")
# Named one by one, so that a table or a notebook left in a checkout stays behind. So do the golden reports.
_PACKED = (
    "*.py",
    "*.pyi",
    "*/py.typed",
    "*/templates/*",
    "kneekit/bundling/cells.txt",
    "kneekit/*/instructions.txt",
    *(f"kneekit/{folder}/*.toml" for folder in ("recipes", "reports", "synth")),
)
_DIST_INFO = f"kneekit-{__version__}.dist-info"
_WHEEL = "Wheel-Version: 1.0\nGenerator: kneekit\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def own_distribution() -> metadata.Distribution:
    try:
        return metadata.distribution("kneekit")
    except metadata.PackageNotFoundError as error:
        raise BundleError(
            f"{_ROOT}: kneekit runs from here but is not installed, so it has no metadata for a wheel. "
            "Run `pip install -e .` there."
        ) from error


def write_own_wheel(folder: Path) -> Path:
    """The same code gives the same bytes."""
    distribution = own_distribution()
    files = {name: (_ROOT / name).read_bytes() for name in _code_files(distribution)}
    files |= {f"{_DIST_INFO}/{name}": text.encode() for name, text in _metadata_files(distribution).items()}
    path = folder / f"kneekit-{__version__}-py3-none-any.whl"
    with _UndatedWheel(path, "w") as wheel:
        for name, content in files.items():
            wheel.writestr(name, content)
    return path


class _UndatedWheel(WheelFile):  # type: ignore[misc]
    """Every entry gets zip's earliest date in place of today's, the RECORD that is written on closing included."""

    def writestr(self, name: Any, data: Any, *_: Any) -> None:
        entry = zipfile.ZipInfo(name)
        entry.external_attr = 0o100644 << 16
        super().writestr(entry, data, zipfile.ZIP_DEFLATED)


def _code_files(distribution: metadata.Distribution) -> list[str]:
    """An installed copy goes by its record, because an unrelated package may have put files into ``lab`` too."""
    paths = [Path(file) for file in distribution.files or () if file.parts[0] in _PACKAGES]
    if not paths or Path(str(distribution.locate_file(""))).resolve() != _ROOT.resolve():  # editable
        paths = [file.relative_to(_ROOT) for name in _PACKAGES for file in (_ROOT / name).rglob("*") if file.is_file()]
    names = [path.as_posix() for path in paths if not any(part.startswith(".") for part in path.parts)]
    return sorted(name for name in names if any(fnmatchcase(name, pattern) for pattern in _PACKED))


def _metadata_files(distribution: metadata.Distribution) -> dict[str, str]:
    """Chosen by name: the installer's own notes, such as ``direct_url.json``, hold local paths."""
    texts = {name: distribution.read_text(name) for name in ("METADATA", "entry_points.txt", "licenses/LICENSE")}
    files = {name: text for name, text in texts.items() if text is not None}
    if "METADATA" not in files:
        raise BundleError(f"{_ROOT}: kneekit's installation has no METADATA file. Install it again with pip.")
    # An editable install keeps the version that it had when it was installed.
    files["METADATA"] = re.sub(r"(?m)^Version: .*$", f"Version: {__version__}", files["METADATA"], count=1)
    return files | {"WHEEL": _WHEEL}
