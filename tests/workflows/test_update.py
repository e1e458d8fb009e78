import json
import os
import shutil
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kneekit
from kneekit.cache.identity import discreet_digest
from kneekit.cache.pseudonyms import SECRET_VARIABLE
from kneekit.dicom import tree
from kneekit.errors import DataError, OutputError, RecipeError, TableError
from kneekit.files.outputs import sidecar_path
from kneekit.inference import feed, traces
from kneekit.inference.budget import TimeBudget, Workload
from kneekit.inference.updating import update as updating
from kneekit.models.network import KneeModel
from kneekit.notices import Code
from kneekit.packages.calibration import Calibration, weights_of, write_calibration
from kneekit.packages.manifest import read_members
from kneekit.tables.sidecar import read_sidecar, sidecar_problems
from tests.series import write_series
from tests.support import MICRO, add_model, codes, contents, rows_of, run_python, write_rows


class Hospital:
    """A folder tree that studies arrive in, and the table that is kept of it."""

    def __init__(self, folder, corpus, package):
        self.data, self.out, self.package = folder / "pacs", folder / "out" / "scores.csv", package
        self.sources = sorted((corpus / "test_series").iterdir())
        self.uids = [source.name for source in self.sources]
        self.data.mkdir()

    def folder(self, number):
        return self.data / f"Smith^Jane {number}"

    def arrive(self, *numbers):
        for number in numbers:
            shutil.copytree(self.sources[number], self.folder(number), dirs_exist_ok=True)

    def files(self, number):
        return sorted(path for path in self.folder(number).rglob("*") if path.is_file())

    def damage(self, number):
        for path in self.files(number):
            os.truncate(path, path.stat().st_size - 100)

    def predict(self, **options):
        options = {"data": self.data, "package": self.package, "out": self.out, "device": "cpu", "workers": 1} | options
        return kneekit.predict(**options)

    def update(self, **options):
        """The studies that were read."""
        read = []
        self.result = self.predict(update=True, on_study=lambda uid, _: read.append(uid), **options)
        return read

    def command(self):
        return "predict", self.data, "--package", self.package, "--out", self.out, "--update", "--workers", 1

    def rows(self):
        return {row["StudyInstanceUID"]: row for row in rows_of(self.out)}

    @property
    def sidecar(self):
        assert not list(sidecar_problems(self.out))
        return read_sidecar(self.out)

    def state(self):
        return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in self.out.parent.iterdir()}


@pytest.fixture
def site(tmp_path, corpus, package_dir):
    """Two studies have been scored, by a plain run."""
    hospital = Hospital(tmp_path, corpus, package_dir)
    hospital.arrive(0, 1)
    hospital.predict()
    return hospital


def another_package(folder, *overrides, findings=None):
    recipe = kneekit.load_recipe("tiny", [*MICRO, *overrides])
    add_model(folder, "other", KneeModel(recipe, findings) if findings else KneeModel(recipe))
    return folder


def calibrate(package, slope=2.0, threshold=0.3):
    stored = {"lines": {"ACL": (slope, 0.0)}, "thresholds": {"ACL": threshold}, "threshold_origins": {"ACL": "given"}}
    write_calibration(package, Calibration(members=weights_of(read_members(package)), studies=9, **stored))


def test_only_new_studies_are_scored_and_those_that_left_keep_their_rows(site):
    before = site.rows()
    site.arrive(2, 3)
    whole = site.predict(out=site.data.with_name("whole.csv")).table
    shutil.rmtree(site.folder(0))
    assert site.update() == site.uids[2:4] == list(site.result.tally.status)
    assert list(site.rows()) == site.uids[:4] and before.items() <= site.rows().items()
    np.testing.assert_allclose(kneekit.read_labels(site.out).scores, whole.scores, atol=1e-6)
    apart = {"settings", "table_sha256", "written", "findings"}
    assert site.sidecar.model_dump(exclude=apart) == whole.sidecar.model_dump(exclude=apart)
    assert sorted(contents(site.out.parent)) == ["scores.csv", "scores.csv.json"]


def test_a_day_with_nothing_new_opens_no_image_and_changes_nothing(site, cli, monkeypatch):
    before = site.state()
    for module, name in ((tree, "read_stamped_frames"), (traces, "discreet_digest"), (feed, "read_study")):
        monkeypatch.setattr(module, name, None)
    assert "No new rows" in cli(*site.command()).stderr
    for number in (0, 1):
        shutil.rmtree(site.folder(number))
    cli(*site.command())
    assert site.state() == before


@pytest.mark.slow
def test_a_day_with_nothing_new_does_not_import_torch(site):
    script = "import sys, kneekit; kneekit.predict(*sys.argv[1:], update=True); print('torch' in sys.modules)"
    assert run_python(script, site.data, site.package, site.out).strip() == "False"


def test_moved_data_and_another_secret_score_nothing_again(site, tmp_path, monkeypatch):
    before = site.state()
    site.data = site.data.rename(tmp_path / "moved")
    assert site.update() == []
    monkeypatch.setenv(SECRET_VARIABLE, str(tmp_path / "secret"))
    assert site.update() == [] and site.state() == before
    site.arrive(2)
    assert site.update() == [site.uids[2]] and Code.GROUP_IGNORED in codes(site.result.tally.notices)
    monkeypatch.setattr(tree, "read_stamped_frames", None)
    assert site.update() == []


@pytest.mark.parametrize("missing", [slice(None, None, 2), slice(12, None)], ids=["slices", "series"])
def test_a_half_copied_study_is_scored_again_when_it_is_whole(site, missing):
    uid = site.uids[2]
    site.arrive(2)
    whole = site.predict(out=None).table.scores.loc[uid]
    for path in site.files(2)[missing]:
        path.unlink()
    assert site.update() == [uid] and site.update() == []
    half = site.rows()[uid]
    site.arrive(2)
    assert site.update() == [uid] and site.rows()[uid] != half
    np.testing.assert_allclose(site.result.table.scores.loc[uid], whole, atol=1e-6)
    assert site.sidecar.status[uid] == "ok" and uid not in site.sidecar.reasons


def test_new_and_rescored_studies_are_counted_apart_and_a_half_copied_one_gets_one_plain_reason(site, cli):
    site.arrive(2)
    for path in site.files(2)[::3]:
        path.unlink()
    assert ": 1 new row, from" in cli(*site.command()).stderr
    note = kneekit.results(site.out).table.set_index("StudyInstanceUID").Note[site.uids[2]]
    assert note == "some slices seem to be missing, so the study may be incompletely copied"
    site.arrive(2, 3, 4)
    assert ": 2 new rows and 1 rescored row, from" in cli(*site.command()).stderr


def test_an_update_says_what_a_new_calibration_has_changed(site, own_package, cli):
    site.package = own_package
    calibrate(own_package)
    said = cli(*site.command()).stderr
    assert ": 2 rescored rows" in said and "calibration has changed" in said and "models or" not in said
    calibrate(own_package, threshold=0.4)
    assert kneekit.results(site.out).thresholds["ACL"] == 0.3
    said = cli(*site.command()).stderr
    assert "with no new rows. The thresholds have changed for 1 finding (ACL)" in said and "calibration" not in said
    assert kneekit.results(site.out).thresholds["ACL"] == 0.4 and "changed" not in cli(*site.command()).stderr
    assert site.update(groups="sliding") == site.result.changes.rescored and site.result.changes.models


def test_studies_in_one_flat_folder_are_told_apart(site, monkeypatch):
    site.data = site.data.with_name("flat")
    site.data.mkdir()
    for number in (2, 3):
        new = [shutil.copy(p, site.data / f"{number}-{p.name}") for p in site.sources[number].rglob("*.dcm")]
        opened, read = [], tree.read_stamped_frames
        with monkeypatch.context() as patch:
            patch.setattr(tree, "read_stamped_frames", lambda path, o=opened, r=read: o.append(path) or r(path))
            assert site.update() == [site.uids[number]]
        assert sorted(opened) == sorted(map(str, new))


def test_a_failure_counts_once_and_is_tried_again_when_its_files_change(site, cli):
    site.arrive(2)
    site.damage(2)
    (site.data / "junk").mkdir()
    (site.data / "junk" / "1.dcm").write_bytes(site.files(0)[0].read_bytes()[:140])
    assert "2 failed" in cli(*site.command(), status=3).stderr
    assert site.sidecar.unscored == [site.uids[2]] and site.rows()[site.uids[2]]["ACL"] == ""
    before = site.state()
    assert "1 failed earlier" in cli(*site.command()).stderr and site.state() == before
    site.arrive(3)
    assert site.update() == [site.uids[3]] and site.result.tally.failed == 0
    assert site.sidecar.reasons[site.uids[2]]
    site.arrive(2)
    assert site.update() == [site.uids[2]] and not site.sidecar.unscored


def test_a_study_whose_worker_died_is_tried_again_without_counting_twice(site, monkeypatch):
    site.arrive(2)
    with monkeypatch.context() as patch:
        patch.setattr(feed, "_traced", lambda needs, key, work: feed._crashed(work))
        assert site.update() == [site.uids[2]] and site.result.tally.failed == 1
        before = site.state()
        assert site.update() == [site.uids[2]] and site.result.tally.failed == 0 and site.state() == before
    assert site.update() == [site.uids[2]] and not site.sidecar.unscored


@pytest.mark.parametrize("loss", ["damaged", "slices", "series"])
def test_a_worse_result_leaves_the_row_as_it_is(site, loss):
    before = site.rows()
    if loss == "damaged":
        site.damage(0)
    else:
        for path in site.files(0)[slice(None, None, 2) if loss == "slices" else slice(12, None)]:
            path.unlink()
    assert site.update() == [site.uids[0]] and Code.EARLIER_KEPT in codes(site.result.tally.notices)
    assert site.rows() == before and site.sidecar.status[site.uids[0]] == "ok" and site.result.tally.failed == 0
    assert site.update() == []
    site.arrive(0)
    assert site.update() == [site.uids[0]] and Code.EARLIER_KEPT not in codes(site.sidecar.notices)


def test_rows_of_an_earlier_package_are_kept_and_do_not_pass_for_the_new_ones(site, corpus, tmp_path):
    site.arrive(2, 3)
    site.update()
    before, gone, damaged = site.rows(), *site.uids[:2]
    shutil.rmtree(site.folder(0))
    site.damage(1)
    other = another_package(tmp_path / "other")
    assert site.update(package=other) == site.uids[1:4] and site.update(package=other) == []
    assert [site.rows()[uid] == before[uid] for uid in before] == [True, True, False, False]
    assert site.sidecar.outdated == site.sidecar.unscored == [gone, damaged] and site.sidecar.status[gone] == "degraded"
    assert set(site.sidecar.trained_on) == set(read_members(site.package)[0].trained_on)
    listed = kneekit.results(site.out).table.set_index("StudyInstanceUID").loc[gone]
    assert np.isnan(listed["ACL"]) and "earlier package" in listed["Note"]
    truth = pd.DataFrame({"StudyInstanceUID": site.uids[:4], "ACL": [0, 1, 0, 1]})
    assert kneekit.evaluate(site.out, truth, findings=["ACL"]).left_out["Scored by an earlier package"] == 2
    with pytest.raises(TableError, match="only an earlier package's"):
        kneekit.evaluate(site.out, truth.head(2), findings=["ACL"])
    site.update()
    assert not site.sidecar.outdated and site.sidecar.status[gone] == "ok" and site.rows()[gone] == before[gone]


def test_what_changes_the_scores_counts_as_a_change_and_nothing_else_does(site, own_package):
    both = site.uids[:2]
    assert site.update(package=own_package, runtime="torch", precision="fp32", combine="probability") == []
    site.package = own_package
    calibrate(own_package)
    assert site.update() == both and site.sidecar.calibration == {"ACL": (2.0, 0.0)}
    calibrate(own_package, threshold=0.4)
    assert site.update() == [] and site.sidecar.thresholds == {"ACL": 0.4} and site.sidecar.settings["engines"]
    another_package(own_package)
    assert site.update() == both and not site.sidecar.thresholds
    assert site.update(groups="sliding") == both and site.update(groups="sliding") == []


def test_corrections_are_followed_and_remembered(site, tmp_path):
    uid, before = site.uids[0], site.sidecar.sides
    kneekit.scan(site.data, tmp_path / "series.csv", recipe="tiny", workers=1)
    rows, other = rows_of(tmp_path / "series.csv"), "L" if before[uid] == "R" else "R"
    edited = write_rows(tmp_path / "e.csv", [r | {"side": other} if r["StudyInstanceUID"] == uid else r for r in rows])
    assert site.update(corrections=edited) == [uid] and site.update() == []
    site.arrive(0)
    os.utime(site.files(0)[0])
    assert site.update() == [uid] and site.sidecar.sides[uid] == other
    assert site.update(corrections=tmp_path / "series.csv") == [uid] and site.sidecar.sides == before
    site.arrive(2)
    for number in (0, 1):
        shutil.rmtree(site.folder(number))
    assert site.update(corrections=edited) == [site.uids[2]]


class Killed(BaseException):
    pass


def test_a_kill_at_any_rename_loses_no_row(site, tmp_path, monkeypatch):
    """The folder is copied before each rename, which is just what a kill there would leave."""
    site.arrive(2, 3)
    before, moments, rename = site.rows(), [], Path.replace

    def watched(source, target):
        moments.append(shutil.copytree(site.out.parent, tmp_path / str(len(moments))) / site.out.name)
        return rename(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(updating, "LEAST_SAVE_INTERVAL_S", 0)
        patch.setattr(updating, "SAVING_SHARE", np.inf)
        patch.setattr(Path, "replace", watched)
        site.update()
    assert [len(rows_of(moment)) for moment in moments] == [2, 2, 3, 3, 3, 4]
    for site.out in moments:
        rows = site.rows()
        assert before.items() <= rows.items() and list(site.sidecar.status) == list(rows)
        assert site.update() == site.uids[len(rows) : 4] and list(site.rows()) == site.uids[:4]
        assert list(json.loads(sidecar_path(site.out).read_text())["status"]) == site.uids[:4]


def test_an_interrupted_run_saves_what_it_has(site):
    def stop(uid, _):
        if uid == site.uids[3]:
            raise Killed

    site.arrive(2, 3, 4)
    with pytest.raises(Killed):
        site.predict(update=True, on_study=stop)
    assert site.update() == [site.uids[4]]


def test_two_runs_at_once_take_turns(site):
    site.arrive(2, 3)
    second = threading.Thread(target=lambda: site.update(only=[site.uids[3]]))

    def meanwhile(*_):
        second.start()
        with pytest.raises(OutputError, match="another update"):
            site.update(time_budget=0.2)
        assert second.is_alive()

    site.predict(update=True, only=[site.uids[2]], on_study=meanwhile)
    second.join()
    assert list(site.rows()) == site.uids[:4] == list(site.sidecar.status)


@pytest.mark.parametrize("when", ["before", "meanwhile"])
def test_an_edited_table_is_never_overwritten(site, when):
    saved_again = site.out.read_bytes().replace(b"\n", b"\r\n")
    site.arrive(2)
    if when == "before":
        site.out.write_bytes(saved_again)
    with pytest.raises(OutputError, match="has been edited"):
        site.predict(update=True, on_study=lambda *_: site.out.write_bytes(saved_again))
    assert site.out.read_bytes() == saved_again and list(read_sidecar(site.out).status) == site.uids[:2]
    assert len(contents(site.out.parent)) == 2


def test_tables_that_cannot_be_added_to_are_refused(site, corpus, tmp_path):
    with pytest.raises(OutputError, match="other findings"):
        site.update(package=another_package(tmp_path / "other", findings=["PCL"]))
    with pytest.raises(RecipeError, match="Ranks change"):
        site.update(combine="rank")
    with pytest.raises(OutputError, match="needs the table"):
        site.update(out=None)
    site.predict(combine="rank")
    with pytest.raises(OutputError, match="holds ranks"):
        site.update()
    kneekit.scan(site.data, tmp_path / "series.csv", workers=1)
    with pytest.raises(OutputError, match="was not written by `predict`"):
        site.update(out=tmp_path / "series.csv")


def test_a_first_run_is_an_ordinary_one(site, tmp_path):
    site.update(out=tmp_path / "first.csv")
    assert (tmp_path / "first.csv").read_bytes() == site.out.read_bytes()
    for number in (0, 1):
        site.damage(number)
    with pytest.raises(DataError, match="all 2 studies failed"):
        site.update(out=tmp_path / "none.csv")
    assert not list(tmp_path.glob("*none*"))


def test_forgetting_the_option_keeps_the_table_that_updates_built(site):
    site.arrive(2)
    site.update()
    shutil.rmtree(site.folder(0))
    assert Code.EARLIER_KEPT in codes(site.predict().tally.notices)
    assert len(rows_of(f"{site.out}.stale")) == 3


def test_a_competition_root_gets_probabilities_and_stays_filled_in(site, own_corpus, own_package, tmp_path):
    site.data, site.package, site.out = own_corpus, another_package(own_package), tmp_path / "submission.csv"
    late = (own_corpus / "test_series" / site.uids[0]).rename(tmp_path / "late")
    assert len(site.update()) == 5 and site.update() == []
    assert site.sidecar.values == "probabilities" and site.sidecar.unscored == [site.uids[0]]
    assert site.result.table.scores.notna().all(axis=None)
    late.rename(own_corpus / "test_series" / site.uids[0])
    assert site.update() == [site.uids[0]] and not site.sidecar.unscored


def test_only_limits_the_work_and_may_name_a_study_that_left(site):
    site.arrive(2, 3)
    shutil.rmtree(site.folder(0))
    assert site.update(only=site.uids[:3]) == [site.uids[2]] and list(site.rows()) == site.uids[:3]
    with pytest.raises(DataError, match="lacks 1"):
        site.update(only=["9.9"])


def test_what_the_time_budget_cut_short_is_done_later(site, monkeypatch):
    site.arrive(2)
    before = site.rows()
    os.utime(site.files(0)[0])
    assert site.update(time_budget=1e-6) == [] and site.result.tally.failed == 1
    assert before.items() <= site.rows().items() and "time budget" in site.sidecar.reasons[site.uids[2]][0]
    with monkeypatch.context() as patch:
        patch.setattr(TimeBudget, "choose", lambda *_: Workload(("sliding",), 1))
        assert set(site.update()) == {site.uids[0], site.uids[2]}
    assert before.items() <= site.rows().items() and site.sidecar.status[site.uids[2]] == "degraded"
    assert len(site.update()) == 2 and set(site.sidecar.status.values()) == {"ok"} and site.update() == []


def test_marks_are_carried_on_from_a_cache(site, cache_dir, own_package, corpus, tmp_path):
    kneekit.calibrate(own_package, truth=corpus / "truth.csv")
    site.data, site.package, site.out = cache_dir, own_package, tmp_path / "cached.csv"
    whole = site.predict(out=None).table
    for uids in (whole.uids[:10], whole.uids[10:]):
        assert site.update(only=uids) == uids
    assert site.update() == [] and whole.sidecar.in_sample and whole.sidecar.calibrated_on
    apart = {"settings", "table_sha256", "written", "findings", "records"}
    assert site.sidecar.model_dump(exclude=apart) == whole.sidecar.model_dump(exclude=apart)


def test_a_patient_is_known_again_on_a_later_day_and_nothing_gives_them_away(site):
    for number in (1, 2):
        tags = {"StudyInstanceUID": f"9.{number}", "PatientID": "MRN0042", "StudyDate": "20240229"}
        write_series(site.data / "MRN0042" / str(number), centre_mm=(90, number, 0), shape=(40 + number, 40), **tags)
        site.update()
        shutil.rmtree(site.data / "MRN0042")
    assert site.sidecar.patient_groups == {"9.1": "9.1", "9.2": "9.1"}
    stored = sidecar_path(site.out).read_text()
    secrets = ["MRN0042", "20240229", "Smith", "pacs", ".dcm", str(int(site.files(0)[0].stat().st_mtime))]
    assert not [secret for secret in secrets if secret in stored]


def test_files_that_hold_nothing_lend_their_names_to_no_digest(tmp_path):
    for name in ("Smith", "Jones"):
        (tmp_path / name).write_bytes(bytes(5000))
    assert discreet_digest([str(tmp_path / "Smith")], None, ()) == discreet_digest([str(tmp_path / "Jones")], None, ())


def test_a_volume_list_is_followed_by_its_files_and_its_cells(site, tmp_path):
    def listed(*rows):
        cells = {"plane": "sagittal", "weighting": "PD", "fat_suppressed": 1, "spacing_mm": 4, "step_mm": 8}
        table = [{"StudyInstanceUID": f"={name}", "path": f"{name}.npy", "side": side} | cells for name, side in rows]
        return write_rows(tmp_path / "list.csv", table)

    for seed, name in enumerate("ab"):
        np.save(tmp_path / f"{name}.npy", np.random.default_rng(seed).integers(0, 900, (12, 40, 40), np.int16))
    assert site.update(data=listed("aL")) == ["=a"]
    assert site.update(data=listed("aL", "bL")) == ["=b"] and site.update(data=listed("bL")) == []
    assert site.update(data=listed("aR", "bL")) == ["=a"]
    np.save(tmp_path / "b.npy", np.load(tmp_path / "b.npy")[::-1])
    assert site.update(data=listed("aR", "bL")) == ["=b"]
    assert kneekit.read_labels(site.out).uids == [*site.uids[:2], "=a", "=b"]


def test_locations_are_kept_in_step_with_the_scores(site, tmp_path):
    site.package = another_package(tmp_path / "spatial", "model.head=spatial", "model.encoder=small_cnn")
    where = site.out.with_name("where.csv")
    site.update()
    scores = site.out.read_bytes()
    assert site.update(locations=where) == site.uids[:2] and site.out.read_bytes() == scores
    first, before = rows_of(where), site.state()
    assert site.update(locations=where) == [] and site.state() == before
    site.arrive(2)
    shutil.rmtree(site.folder(0))
    assert site.update(locations=where) == [site.uids[2]] and rows_of(where)[: len(first)] == first
    assert {row["StudyInstanceUID"] for row in rows_of(where)} == set(site.uids[:3])
    site.update(locations=where, groups="sliding")
    assert read_sidecar(where).outdated == [site.uids[0]]


def test_a_table_of_format_1_keeps_its_rows(site, tmp_path):
    stored = json.loads(sidecar_path(site.out).read_text())
    old = ("kneekit", "made_by", "table_sha256", "values", "settings", "holds_predictions", "status", "notices")
    sidecar_path(site.out).write_text(json.dumps({key: stored[key] for key in old} | {"format": 1}))
    before = site.rows()
    shutil.rmtree(site.folder(0))
    assert site.update() == [site.uids[1]] and site.update() == []
    assert site.rows()[site.uids[0]] == before[site.uids[0]] and not site.sidecar.outdated
