"""Finding the new studies in a large folder tree, beside a bare listing and beside reading every header."""

import os
import shutil
import time
from dataclasses import replace
from unittest.mock import Mock

import pytest

import kneekit
from kneekit.cache.pseudonyms import SECRET_VARIABLE, own_key
from kneekit.dicom import tree
from kneekit.dicom.reader import DicomReader
from kneekit.inference import traces
from kneekit.inference.updating.rows import rows_of, table_of
from kneekit.models.network import KneeModel
from kneekit.progress import no_progress
from kneekit.tables.label_files import save_labels
from tests.series import write_series
from tests.support import MICRO, add_model

STUDIES = 10_000
SERIES = 3
SLICES = 8


def cpu_seconds(work):
    started = time.process_time()
    result = work()
    return time.process_time() - started, result


def list_and_stat(root):
    return sum(os.stat(f"{folder}/{name}").st_size for folder, _, names in os.walk(root) for name in names)  # noqa: PTH116


def plant_known_studies(data, template, slices, out):
    """Hard links stand for the studies' files, and the table gets a copy of ``template``'s row for each study."""
    row = rows_of(template, template.sidecar, template.uids)[template.uids[0]]
    folders = {f"2.25.{10**30 + n}": data / f"{2000 + n // 500}" / f"patient {n}" for n in range(STUDIES)}
    for number, folder in enumerate(folders.values()):
        if number % 1000 == 0:  # a file can have only so many links
            originals = [shutil.copy(path, data.with_name(f"{number}-{path.name}")) for path in slices]
        for series in range(SERIES):
            (folder / str(series)).mkdir(parents=True)
            for index, original in enumerate(originals):
                os.link(original, f"{folder}/{series}/IM{index:04}")
    key, rows = own_key(), {}
    for uid, folder in folders.items():
        trace = traces.trace_of(DicomReader(uid, folder), key)
        own = {"source": trace.digest, "stamps": trace.stamps, "scans": [uid[-16:]], "patients": []}
        rows[uid] = replace(row, record=row.record.model_copy(update=own))
    save_labels(out, table_of(rows, template.findings, template.sidecar, is_submission=False))


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setenv(SECRET_VARIABLE, str(tmp_path / "secret"))
    yield tmp_path / "pacs"
    shutil.rmtree(tmp_path / "pacs")


def test_finding_new_studies(benchmark, data, figures, tmp_path, monkeypatch):
    package, out, options = tmp_path / "package", tmp_path / "scores.csv", {"device": "cpu", "workers": 1}
    add_model(package, "member", KneeModel(kneekit.load_recipe("tiny", MICRO)))
    slices = write_series(tmp_path / "one", offsets_mm=[4 * n for n in range(SLICES)])
    template = kneekit.predict(tmp_path / "one", package, tmp_path / "one.csv", **options).table
    plant_known_studies(data, template, slices, out)

    listing_s, _ = cpu_seconds(lambda: list_and_stat(data))
    headers_s, _ = cpu_seconds(lambda: tree.index_tree(data / "2000", 1, no_progress))
    opened, read = [], tree.read_stamped_frames
    monkeypatch.setattr(tree, "read_stamped_frames", lambda path: opened.append(path) or read(path))
    monkeypatch.setattr(traces, "discreet_digest", Mock(wraps=traces.discreet_digest))

    def update():
        return cpu_seconds(lambda: kneekit.predict(data, package, out, update=True, **options))

    idle_s, idle = benchmark.pedantic(update, rounds=1)
    assert not idle.tally.status and not opened and not traces.discreet_digest.called
    for number in range(5):
        write_series(data / "today" / str(number), StudyInstanceUID=f"9.{number}", centre_mm=(90, number, 0))
    news_s, news = update()
    assert len(news.tally.status) == 5 and len(news.table.uids) == STUDIES + 5 and len(opened) == 5 * 12
    figures(
        files=STUDIES * SERIES * SLICES,
        nothing_new_cpu_s=idle_s,
        five_new_cpu_s=news_s,
        listing_cpu_s=listing_s,
        every_header_cpu_s_from_a_twentieth=headers_s * 20,
        times_a_bare_listing=idle_s / listing_s,
        sidecar_mb=(tmp_path / "scores.csv.json").stat().st_size / 1e6,
    )
