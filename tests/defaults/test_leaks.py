"""Identifiers are planted in every input, and every output that is made to be shared is searched for them."""

import hashlib
import shutil
from types import SimpleNamespace

import pandas as pd
import pytest
import timm
from safetensors.torch import save_file

import kneekit
from kneekit.packages.manifest import uid_hash
from tests.series import write_series
from tests.support import MICRO, REPOSITORY, flags, rows_of

NAME, PATIENT, ACCESSION, REMARK = "Zimmerling", "4471023", "ACC90817", "Quenby"
UIDS = [f"1.2.77.{number}.4242" for number in range(8)]


def leaks(paths, planted):
    """The planted texts that any of these files, or of the files in these folders, holds plainly or hashed."""
    files = [file for path in paths for file in (path, *path.rglob("*")) if file.is_file()]
    content = b"".join(file.name.encode() + file.read_bytes() for file in files)
    assert files
    return [text for text in planted if text.encode() in content]


def with_hashes(texts):
    return [*texts, *(hashlib.sha256(text.encode()).hexdigest()[:12] for text in texts)]


@pytest.fixture(scope="module")
def hospital(tmp_path_factory):
    """Every folder and file is named after a person. Two studies share each patient, and there are bad files."""
    root = tmp_path_factory.mktemp(NAME)
    for number, uid in enumerate(UIDS):
        folder = root / "dicom" / f"{NAME} {number}"
        tags = {"PatientName": NAME, "PatientID": f"{PATIENT}{number // 2}", "AccessionNumber": f"{ACCESSION}{number}"}
        write_series(folder, StudyInstanceUID=uid, StudyDate="20240517", **tags)
        (folder / f"{NAME}.dcm").write_bytes(b"")
    for name in (f"{NAME}.txt", f"lost {NAME}/{NAME}.dcm"):
        (root / "dicom" / name).parent.mkdir(exist_ok=True)
        (root / "dicom" / name).write_text(NAME)
    texts = [f"Mr {REMARK}. {('Complete ACL tear.', 'The ACL is intact.')[n % 2]} {n}" for n in range(8)]
    numbers = [f"{ACCESSION}{number}" for number in (0, 1, 2, 3, 4, 5, 6, 99)]
    pd.DataFrame({"AccessionNumber": numbers, "Report": texts}).to_csv(root / f"{NAME}.csv", index=False)
    (root / f"{NAME}.csv").chmod(0o600)
    save_file(timm.create_model("test_resnet", num_classes=0).state_dict(), root / f"{NAME}.safetensors")
    return SimpleNamespace(dicom=root / "dicom", reports=root / f"{NAME}.csv", weights=root / f"{NAME}.safetensors")


def test_nothing_that_is_made_to_be_shared_holds_an_identifier(hospital, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data, lenient = hospital.dicom, ("--max-failed", 9, "--workers", 1)
    encoder = flags(["model.encoder=test_resnet", f"model.weights={hospital.weights}", "train.folds=2"])
    said = cli("link", data, hospital.reports, "--out", "studies.csv").stderr
    cli("labels", "studies.csv", "--out", f"{NAME}.csv")
    cli("scan", data, "--out", "series.csv", *lenient)
    cli("cache", data, "--out", "cache", "--recipe", "tiny", *flags(MICRO), *lenient)
    cli("qc", "cache", "--out", "qc.html")
    cli("train", "cache", "--labels", f"{NAME}.csv", "--out", "package", "--fold", "all", *encoder)
    said += cli("predict", data, "--package", "package", "--out", "p.csv", "--log", "log.csv", *lenient).stderr
    cli("blend", f"{NAME}.csv", "package", "--out", "blended.csv")
    shutil.move(f"{NAME}.csv.json", "labels.csv.json")

    private = [*with_hashes([NAME, REMARK, f"{PATIENT}0"]), PATIENT, ACCESSION, "20240517", str(tmp_path.parent)]
    shared = ["cache", "package", "package.runs", "qc.html", "series.csv", "p.csv", *tmp_path.glob("*.json")]
    assert leaks([tmp_path / name for name in shared], private) == []
    assert leaks([tmp_path / "package"], UIDS) == []
    assert f"{NAME}.dcm" in said and f"{ACCESSION}99" in said
    assert sum(NAME in row["where"] for row in rows_of("log.csv")) >= 10
    for name in ("studies.csv", "studies.csv.json", f"{NAME}.csv", "log.csv"):
        assert (tmp_path / name).stat().st_mode & 0o077 == 0
    bad_files = [n.where for n in kneekit.read_labels("p.csv").sidecar.notices if n.code == "bad-file"]
    assert set(bad_files) == {*UIDS, ""}


def test_patients_stay_in_one_fold_across_shards(hospital, tmp_path):
    shards = [tmp_path / name for name in "ab"]
    for number, shard in enumerate(shards):
        kneekit.build_cache(hospital.dicom, shard, recipe="tiny", overrides=MICRO, shard=(number, 2), workers=1)
    labels = pd.DataFrame({"StudyInstanceUID": UIDS, "ACL": [0, 1] * 4})
    result = kneekit.train(
        shards, tmp_path / "p", labels=labels, fold="all", overrides=["train.epochs=1"], device="cpu"
    )
    seen = [[uid_hash(uid) in each.member.trained_on for uid in UIDS] for each in result.trained]
    assert all(own[::2] == own[1::2] for own in seen) and not all(map(all, seen))


def test_a_package_of_format_1_loses_its_uids_when_it_is_trained_into(tmp_path):
    stored = REPOSITORY / "fixtures" / "stored" / "v1"
    package, uids = (
        shutil.copytree(stored / "package", tmp_path / "package"),
        list(kneekit.open_cache(stored / "cache")),
    )
    held_out = kneekit.read_labels(package / "oof.csv").scores
    assert leaks([package], uids)
    kneekit.train(stored / "cache", package, labels=stored / "labels.csv", fold="none", overrides=["train.seed=5"])
    assert (leaks([package], uids), kneekit.verify(package).problems) == ([], [])
    assert kneekit.read_labels(tmp_path / "package.runs" / "oof.csv").scores.equals(held_out)


@pytest.mark.parametrize(
    ("text", "command"),
    [
        ("1.2.3,{report}\n1.2.4,{report}\n", "labels {} --out out.csv"),
        ("1.2.3,{report}\n1.2.4,{report}\n", "labels {} --out out.csv --id-column 1.2.3"),
        ("1.2.3,{report}\n1.2.4,{report}\n", "evaluate {} --truth {} --id-column 1.2.3"),
        ("{report}\n", "evaluate {} --truth {}"),
        ("StudyInstanceUID,ACL\n1.2.3,{report}\n", "evaluate {} --truth {}"),
        ("StudyInstanceUID,ACL,ACL__state\n1.2.3,1,{report}\n", "evaluate {} --truth {}"),
        ("StudyInstanceUID,Report\n{report},1.2.3\n{report},1.2.4\n", "labels {} --out out.csv"),
        ("{report}\n", "scan {data} --out out.csv --only {}"),
        ("AccessionNumber,Report\n{report},1\n", "link {data} {}"),
    ],
)
def test_an_error_quotes_no_free_text(hospital, cli, tmp_path, monkeypatch, text, command):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.csv").write_text(text.format(report=f"{REMARK} has a tear of the ACL."))
    words = [word.format("t.csv", data=hospital.dicom) for word in command.split()]
    assert REMARK not in cli(*words, status=1).output
