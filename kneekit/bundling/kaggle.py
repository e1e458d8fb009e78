"""The two files without which Kaggle's command-line tool neither uploads a folder nor runs its notebook."""

import json
import re

from kneekit.bundling.errors import BundleError

DATASET_METADATA, KERNEL_METADATA = "dataset-metadata.json", "kernel-metadata.json"
# "GPU T4 x2". Left open, the choice can fall on a P100, which recent builds of torch cannot run.
TWO_T4S = "NvidiaTeslaT4"

_DATASET, _KERNEL = "kneekit-bundle", "kneekit-score"


def metadata_files(notebook: str, user: str | None, competition: str | None) -> dict[str, str]:
    """Each file's text, by name. Where the user or the competition is not given, capitals show what to fill in."""
    for option, value in (("--kaggle-user", user), ("--competition", competition)):
        if value is not None and not re.fullmatch(r"[A-Za-z0-9][\w-]*", value):
            raise BundleError(f"{option} {value}: is not a name on Kaggle. Give the last part of its page's address.")
    owner = user or "YOUR-USERNAME"
    dataset = {"id": f"{owner}/{_DATASET}", "title": _DATASET, "licenses": [{"name": "other"}]}
    kernel = {
        "id": f"{owner}/{_KERNEL}",
        "title": _KERNEL,
        "code_file": notebook,
        "language": "python",
        "kernel_type": "notebook",
        "is_private": True,
        "enable_gpu": True,
        "machine_shape": TWO_T4S,
        "enable_internet": False,
        "dataset_sources": [dataset["id"]],
        "competition_sources": [competition or "THE-COMPETITION"],
    }
    return {
        DATASET_METADATA: json.dumps(dataset, indent=1) + "\n",
        KERNEL_METADATA: json.dumps(kernel, indent=1) + "\n",
    }
