import json
from pathlib import Path

import numpy as np
import pytest

from kneekit.tables.label_files import write_labels
from kneekit.tables.labels import LabelTable, findings_frame


@pytest.fixture(scope="session")
def real_labels():
    """Labels by people: bluebirds by the 39 crowd workers of Welinder, Branson, Belongie and Perona (2010), patients by
    the five anaesthetists of Dawid and Skene (1979), and the radiologist's ratings in Hanley and McNeil (1982)."""
    folder = Path(__file__).parents[3] / "shared" / "data" / "lab"
    if not folder.is_dir():
        pytest.skip("the real crowd labels are not beside the checkout")
    return folder


@pytest.fixture
def table(tmp_path):
    """Write ``(studies, 12)`` values, or fewer columns, as a label table of the studies 1.2.0, 1.2.1 and so on."""

    def write(name, values, first=0, **parts):
        values = np.asarray(values, dtype=float).reshape(len(values), -1)
        values = np.pad(values, ((0, 0), (0, 12 - values.shape[1])), constant_values=np.nan)
        uids = [f"1.2.{first + row}" for row in range(len(values))]
        write_labels(tmp_path / name, LabelTable(findings_frame(uids, values), **parts))
        return tmp_path / name

    return write


@pytest.fixture
def lab_json(cli):
    return lambda *arguments: json.loads(cli("lab", *arguments, "--json").stdout)
