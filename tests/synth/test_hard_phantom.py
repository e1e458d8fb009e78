"""The hard phantom is hard in the ways that it says, and focal and hard lesions lie where the tables say."""

import hashlib
from collections import Counter

import numpy as np
import pydicom
import pytest

import kneekit
from kneekit.errors import OutputError
from kneekit.findings import FINDINGS
from kneekit.notices import Status
from kneekit.synth import hard_lesions
from kneekit.synth.plan import draw_study
from kneekit.synth.scanner import canonical_pixels, expected_lesions
from kneekit.synth.sites import SITES
from kneekit.testing import read_manifest, write_study
from tests.support import rows_of, slow_but_the_first
from tests.synth.folders import digests

AXES = ("x_mm", "y_mm", "z_mm")
CENTROID_MM = {"focal": 2.5, "hard": 1.5}  # a focal ball is cut by single planes 4.6 mm apart; a hard one is averaged


def voxels(stack):
    """A stack's values, and each voxel's place in the patient, by pydicom and PS3.3 C.7.6.2.1.1 alone."""
    values, places = [], []
    for dataset in map(pydicom.dcmread, stack.files):
        along_row, down_column = np.array(dataset.ImageOrientationPatient, float).reshape(2, 3)
        rows, columns = np.indices((dataset.Rows, dataset.Columns))[..., None]
        row_mm, column_mm = map(float, dataset.PixelSpacing)
        origin = np.array(dataset.ImagePositionPatient, float)
        places.append(origin + rows * row_mm * down_column + columns * column_mm * along_row)
        values.append(dataset.pixel_array.astype(float))
    return np.stack(values).ravel(), np.stack(places).reshape(-1, 3)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    root = tmp_path_factory.mktemp("hard")
    return root, kneekit.synthesise(root, 5, test_studies=1, seed=1, lesions="hard", omit_rate=0, overcall_rate=0)


@pytest.fixture(scope="module")
def plans():
    return [draw_study((0, 0, number), lesions="hard") for number in range(400)]


@pytest.mark.parametrize(
    ("lesions", "side", "quirks", "seed"),
    slow_but_the_first(
        ("hard", "L", [], 0),
        ("hard", "R", ["transpose", "flip-rows"], 5),
        ("focal", "L", ["flip-columns"], 1),
        ("focal", "R", [], 2),
    ),
)
def test_the_pixels_change_at_each_recorded_place_and_nowhere_else(tmp_path, lesions, side, quirks, seed):
    groups = ([], FINDINGS[::3], FINDINGS[1::3], FINDINGS[2::3])  # no two neighbours in one study
    well, *sick = (
        write_study(tmp_path / str(place), quirks, findings=group, side=side, lesions=lesions, seed=seed)
        for place, group in enumerate(groups)
    )
    assert well.lesions == () and sorted(each.finding for s in sick for each in s.lesions) == sorted(FINDINGS)
    seen = Counter()
    for plane in range(3):
        healthy, places = voxels(well.stacks[plane])
        for study in sick:
            change = np.abs(voxels(study.stacks[plane])[0] - healthy)
            weights, at = change[change > 0], places[change > 0]
            apart = np.array([np.linalg.norm(at - each.centre_lps_mm, axis=1) for each in study.lesions])
            for place, lesion in enumerate(study.lesions):
                own = apart.argmin(axis=0) == place
                assert (apart[place, own] < 2 * lesion.radius_mm + 4).all(), lesion
                if own.any():
                    centroid = np.average(at[own], axis=0, weights=weights[own])
                    seen[lesion.finding] += np.linalg.norm(centroid - lesion.centre_lps_mm) < CENTROID_MM[lesions]
    assert min(seen[finding] for finding in FINDINGS) >= 2, seen  # one stack may end short of a lesion


def test_the_tables_point_at_bright_pixels_in_both_knees(corpus):
    root, studies = corpus
    assert {study.side for study in studies} == {"L", "R"}
    rows = [row for row in rows_of(root / "lesions.csv") if float(row["severity"]) >= 0.7]
    assert len(rows) > 10
    for study in studies:
        values, places = voxels(next(stack for stack in study.stacks if stack.plane == "Axial"))
        for row in (row for row in rows if row["StudyInstanceUID"] == study.study_uid):
            apart = np.linalg.norm(places - [float(row[axis]) for axis in AXES], axis=1) / float(row["radius_mm"])
            if apart.min() < 0.6:
                assert values[apart < 0.7].mean() > 1.4 * np.median(values[(apart > 2) & (apart < 3)]), row


def test_the_tables_and_the_answers_agree(corpus):
    root, studies = corpus
    assert read_manifest(root) == studies
    rows = rows_of(root / "lesions.csv")
    assert list(rows[0]) == ["StudyInstanceUID", "finding", *AXES, "radius_mm", "severity"]
    assert [(uid, finding, *map(float, numbers)) for uid, finding, *numbers in map(dict.values, rows)] == [
        (study.study_uid, each.finding, *each.centre_lps_mm, each.radius_mm, each.severity)
        for study in studies
        for each in study.lesions
    ]
    joints = [tuple(float(row[axis]) for axis in AXES) for row in rows_of(root / "joints.csv")]
    assert joints == [study.joint_lps_mm for study in studies]
    for study in studies:
        assert {each.finding: each.severity for each in study.lesions} == {
            finding: severity for finding, severity in study.severities.items() if severity
        }
        assert all(study.truth[finding] for finding, state in study.report_states.items() if state == "present")


@pytest.mark.slow
def test_all_series_miss_the_joint_alike_and_still_cover_it(corpus):
    for study in corpus[1][:3]:
        places = [voxels(stack)[1] for stack in study.stacks]
        offsets = np.array([study.joint_lps_mm - each.mean(axis=0) for each in places])
        assert np.ptp(offsets, axis=0).max() < 0.01 and np.linalg.norm(offsets[0]) <= 30.01
        for each in (
            all_of_one[::3] for all_of_one in places
        ):  # 30 mm each way from the joint is within a slice of a voxel
            for probe in study.joint_lps_mm + 30 * np.vstack([np.eye(3), -np.eye(3)]):
                assert np.linalg.norm(each - probe, axis=1).min() < 4


def test_joints_lie_off_centre_in_every_direction(plans):
    offsets = np.array([plan.subject.moved_mm for plan in plans]) - (0, 4, 9)
    assert (offsets.min(axis=0) < -22).all() and (offsets.max(axis=0) > 22).all()
    assert np.abs(offsets.mean(axis=0)).max() < 2 and np.linalg.norm(offsets, axis=1).max() <= 30


def test_lesions_are_graded_from_a_slice_across(plans):
    positives = [each for plan in plans[:60] for each in expected_lesions(plan) if each.severity > 0.5]
    radii, severities = np.array([(each.radius_mm, each.severity) for each in positives]).T
    assert radii.min() < 3.2 and radii.max() > 10 and np.corrcoef(radii, severities)[0, 1] > 0.95


def test_sites_differ_in_their_images_and_not_in_their_findings(plans, corpus):
    for site in SITES:
        own = [plan for plan in plans if plan.site == site]
        assert len(own) > 75 and 0.3 < np.mean([np.array(plan.subject.severities) > 0.5 for plan in own]) < 0.38
        pixels = canonical_pixels(own[0], own[0].numbered(3), 0)
        assert pixels.shape[1] == site.small_matrix and 1.1 <= site.field_mm / site.small_matrix <= 1.5
    root, studies = corpus
    assert [row["site"] for row in rows_of(root / "truth.csv")] == [study.site for study in studies]
    headers = [pydicom.dcmread(study.stacks[0].files[0]) for study in studies]
    scanners = {
        (s.site, h.ManufacturerModelName, h.MagneticFieldStrength) for s, h in zip(studies, headers, strict=True)
    }
    assert len(scanners) > 1 and scanners <= {(site.name, site.model, site.tesla) for site in SITES}


def test_the_site_upsets_no_reader_and_the_studies_are_sound(corpus):
    root, _ = corpus
    truth = kneekit.read_labels(root / "truth.csv")
    assert truth.findings == FINDINGS and not truth.notices
    assert set(kneekit.scan(root, workers=1).tally.status.values()) == {Status.OK}


def test_look_alikes_show_in_healthy_knees_and_keep_off_the_lesions_tracks(monkeypatch):
    def points(form):
        return np.linspace(*form.track, 20)

    tracks = np.vstack([points(form) for form in hard_lesions.LESIONS.values()])
    for name, form in hard_lesions.LOOK_ALIKES.items():
        assert np.linalg.norm(points(form)[:, None] - tracks, axis=2).min() > 2 * hard_lesions.RADIUS_MM[1], name

    def bright_voxels(severity):
        plan = draw_study((3, 0, 0), lesions="hard", complete=True)
        plan.subject = plan.subject._replace(severities=(severity,) * len(FINDINGS))
        assert expected_lesions(plan) == ()
        return canonical_pixels(plan, plan.series[0], 0).astype(int)

    with_them = bright_voxels(0.0)
    monkeypatch.setattr(hard_lesions, "LOOK_ALIKE_RATE", 0)
    without = bright_voxels(-1.0)  # as healthy, but not the knee that has just been remembered
    assert (with_them - without > np.percentile(without, 90)).sum() > 50


def test_no_places_are_claimed_for_bold_findings_or_for_a_thigh(tmp_path):
    assert write_study(tmp_path / "bold").lesions is None
    thigh = write_study(tmp_path / "thigh", "not-a-knee", lesions="hard")
    assert thigh.lesions == () and thigh.joint_lps_mm is None


@pytest.mark.parametrize(("lesions", "digest"), [("bold", "e7913e5db9ff4021"), ("focal", "81252849a881aa26")])
def test_bold_and_focal_studies_have_the_bytes_of_the_first_release(tmp_path, lesions, digest):
    kneekit.synthesise(tmp_path, 3, seed=5, lesions=lesions)
    files = [*sorted(tmp_path.rglob("*.dcm")), tmp_path / "train.csv", tmp_path / "truth.csv"]
    assert hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:16] == digest


def test_places_leave_with_their_corpus_and_a_users_table_of_that_name_stays(tmp_path):
    def write(name, lesions):
        kneekit.synthesise(tmp_path / name, 1, test_studies=0, lesions=lesions)
        return digests(tmp_path / name)

    assert write("data", "focal") != write("data", "bold") == write("fresh", "bold")
    (tmp_path / "data" / "lesions.csv").write_text("mine")
    write("data", "bold")
    with pytest.raises(OutputError, match=r"lesions\.csv: is not as"):
        write("data", "hard")
    assert (tmp_path / "data" / "lesions.csv").read_text() == "mine"
