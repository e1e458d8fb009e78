import shutil

import numpy as np
import pandas as pd
import pytest

import kneekit
import lab
from kneekit.cache.entry import entry_path
from kneekit.errors import KneekitError
from kneekit.notices import Code
from kneekit.packages.manifest import read_members, uid_hash
from kneekit.scoring.splitting import assign_parts
from kneekit.tables.folds_file import read_folds
from tests.support import codes, flip_bit, rows_of, write_rows

UID = "StudyInstanceUID"
SHARES = {**dict.fromkeys("01234", 0.16), "test": 0.2}


def folds_in(path):
    return {row[UID]: row["fold"] for row in rows_of(path)}


def write_folds(path, folds):
    return write_rows(path, [{UID: uid, "fold": fold} for uid, fold in folds.items()])


def study_table(path, uids, **columns):
    rows = [{UID: uid, "Report": "", **{name: own.get(uid, "") for name, own in columns.items()}} for uid in uids]
    return write_rows(path, rows)


@pytest.fixture(scope="module")
def uids(cache_dir):
    return list(kneekit.open_cache(cache_dir))


@pytest.fixture(scope="module")
def folds(corpus, cache_dir, tmp_path_factory):
    out = tmp_path_factory.mktemp("split") / "folds.csv"
    kneekit.split(cache_dir, out, labels=corpus / "truth.csv", studies=corpus / "train.csv", test=0.2, folds=2)
    return out


@pytest.fixture
def train(corpus, cache_dir, tmp_path):
    def run(out="package", cache=cache_dir, labels=corpus / "truth.csv", **options):
        return kneekit.train(cache, tmp_path / out, labels=labels, overrides=["train.epochs=1"], **options)

    return run


def test_every_part_gets_its_share_of_studies_and_of_rare_findings():
    rng = np.random.default_rng(0)
    names = [f"s{number}" for number in range(600)]
    positive = pd.DataFrame(rng.random((600, 12)) < np.geomspace(0.02, 0.5, 12), names).astype(float)
    groups = [set(group) for group in np.split(names, np.sort(rng.choice(range(1, 600), 450, replace=False)))]
    parts = pd.Series(assign_parts(groups, positive, SHARES, {}, (), 0))
    assert all(parts[list(group)].nunique() == 1 for group in groups)
    assert (parts.value_counts() - pd.Series(SHARES) * 600).abs().max() <= 2
    assert (positive.groupby(parts).sum() - np.outer(list(SHARES.values()), positive.sum())).abs().max(axis=None) < 2.5
    assert assign_parts(groups[::-1], positive[::-1], SHARES, {}, (), 0) == parts.to_dict()
    assert assign_parts(groups, positive, SHARES, {}, (), 1) != parts.to_dict()


def test_a_huge_group_stays_out_of_the_test_set_and_a_study_that_joins_two_parts_gets_none():
    positive = pd.DataFrame(0.0, list("abcdefghijklmnopqrst"), ["ACL"])
    groups = [set("abcdefghij"), *map(set, "klmnopqrst")]
    assert assign_parts(groups, positive, SHARES, {}, (), 0)["a"] == "4"
    parts = assign_parts([set("abc"), set("de")], positive, SHARES, {"a": "test", "b": "0", "d": "test"}, (), 0)
    assert parts == {"a": "test", "b": "0", "d": "test", "e": "test"}


def test_the_command_writes_two_columns_and_keeps_a_report_together(corpus, cache_dir, uids, cli, tmp_path):
    table = pd.read_csv(corpus / "truth.csv").set_index(UID).loc[uids]
    table.assign(Report=[f"Report  {number // 3}" + " " * (number % 3) for number in range(30)]).to_csv(tmp_path / "t")
    result = cli("split", cache_dir, "--labels", tmp_path / "t", "--test", 0.2, "--out", tmp_path / "f.csv")
    parts = folds_in(tmp_path / "f.csv")
    assert list(rows_of(tmp_path / "f.csv")[0]) == [UID, "fold"] and list(parts) == uids
    assert set(parts.values()) == set(SHARES) and "Test" in result.stdout
    assert all(parts[uid] == parts[uids[number // 3 * 3]] for number, uid in enumerate(uids))


def test_patients_and_second_exports_stay_together(tmp_path):
    rng, rows = np.random.default_rng(0), []
    for number in range(12):
        np.save(tmp_path / f"{number}.npy", rng.integers(0, 255, (6, 32, 32), np.uint8))
        for copy in "ab":  # the first six are exported twice, and the others come in pairs of one patient
            patient = f"{number}{copy}" if number < 6 else f"pair {number // 2}"
            if number < 6 or copy == "a":
                rows.append({UID: f"s{number}{copy}", "path": f"{number}.npy", "PatientID": patient})
    volumes = pd.DataFrame(rows).assign(plane="Sagittal", weighting="PD", fat_suppressed=1, side="L", ACL=[0, 1] * 9)
    volumes.to_csv(tmp_path / "list.csv", index=False)
    kneekit.build_cache(tmp_path / "list.csv", tmp_path / "cache", recipe="tiny", workers=1)
    fold = kneekit.split(tmp_path / "cache", labels=volumes, findings="ACL", folds=3).fold
    assert all(fold[f"s{n}a"] == fold[f"s{n}b"] for n in range(6))
    assert all(fold[f"s{n}a"] == fold[f"s{n + 1}a"] for n in (6, 8, 10))
    for moved, link in (("s0a", "same scan"), ("s6a", "same patient")):
        straddling = write_folds(tmp_path / "f.csv", fold | {moved: "1" if fold[moved] == "test" else "test"})
        with pytest.raises(KneekitError, match=link):
            kneekit.train(tmp_path / "cache", tmp_path / "p", labels=volumes, findings="ACL", folds=straddling)


def test_running_again_places_only_the_new_studies(corpus, cache_dir, uids, tmp_path):
    out, cache, labels = tmp_path / "folds.csv", kneekit.open_cache(cache_dir), corpus / "truth.csv"
    first = kneekit.split(cache.only(uids[:20]), out, labels=labels, test=0.3, folds=2)
    twins = study_table(tmp_path / "t.csv", uids, Report={first.test[0]: "Same.", uids[-1]: "Same."})
    later = kneekit.split(cache, out, labels=labels, studies=twins, seed=7)
    assert first.fold.items() < later.fold.items() and later.kept == 20
    assert (later.fold[uids[-1]], len(later.test), set(later.fold.values())) == ("test", 9, {"0", "1", "test"})
    assert kneekit.split(cache.only(uids[5:]), out, labels=labels).fold == later.fold == folds_in(out)
    for change in ({"test": 0.1}, {"folds": 3}, {"hold_out": "scanner=x"}):
        with pytest.raises(KneekitError, match="is locked"):
            kneekit.split(cache, out, labels=labels, **change)
    own = write_folds(tmp_path / "own.csv", first.fold)
    assert first.fold.items() < kneekit.split(cache, tmp_path / "new.csv", labels=labels, keep=own).fold.items()


def test_a_site_or_a_scanner_can_be_held_out(corpus, cache_dir, uids, tmp_path):
    site = {uid: ("North", "South", "East")[number % 3] for number, uid in enumerate(uids)}
    table = study_table(tmp_path / "t.csv", uids, Site=site, Report={uids[0]: "Same.", uids[1]: "Same."})
    given = {"labels": corpus / "truth.csv", "studies": table, "folds": 2}
    result = kneekit.split(cache_dir, hold_out="site=north", **given)
    assert result.test == uids[::3] and uids[1] not in result.fold and Code.RELATED_STUDY in codes(result.notices)
    with pytest.raises(KneekitError, match="They have East, North, South"):
        kneekit.split(cache_dir, hold_out="Site=West", **given)
    with pytest.raises(KneekitError, match="cannot fill 2 folds and a test set"):
        kneekit.split(cache_dir, group_by="Site", **given)
    scanner = {uid: kneekit.open_cache(cache_dir).facts(uid).scanner for uid in uids[:1]}[uids[0]]
    held_out = kneekit.split(cache_dir, hold_out=f"scanner={scanner}", **given).test
    assert held_out == [uid for uid, study in kneekit.open_cache(cache_dir).items() if study.scanner == scanner]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("StudyInstanceUID;Fold\r\na;0,0\r\nb; TEST \r\nc;Fold 3\r\nc;3", {"a": "0", "b": "test", "c": "3"}),
        (",StudyInstanceUID,kfold\n0,a,1.0\n1,b,2", {"a": "1", "b": "2"}),
        ("StudyInstanceUID,split\na,train\nb,Validation\nc,test", {"a": "train", "b": "0", "c": "test"}),
        ("StudyInstanceUID,fold\na,0\nb,", "line 3: 'fold' is blank"),
        ("StudyInstanceUID,fold\na,-1", "line 2: 'fold' is '-1'"),
        ("StudyInstanceUID,fold\na,0.5", "line 2"),
        ("StudyInstanceUID,fold\na,0\na,test", "another fold on line 2"),
        ("StudyInstanceUID,fold,split\na,0,test", "'split' is test"),
        ("StudyInstanceUID,fold\na,0\nb,val", "both numbers and 'val'"),
        ("StudyInstanceUID,group\na,0", "no column 'fold'"),
    ],
)
def test_folds_are_read_as_people_save_them(text, expected, tmp_path):
    (tmp_path / "f.csv").write_text(text)
    if isinstance(expected, dict):
        assert read_folds(tmp_path / "f.csv", {}).parts == expected
    else:
        with pytest.raises(KneekitError, match=expected):
            read_folds(tmp_path / "f.csv", {})


@pytest.mark.parametrize("fold", ["all", "none"])
def test_neither_pixels_nor_labels_of_the_test_set_reach_training(train, folds, corpus, cache_dir, tmp_path, fold):
    parts = folds_in(folds)
    test = [uid for uid, part in parts.items() if part == "test"]
    damaged = shutil.copytree(cache_dir, tmp_path / "cache")
    for uid in test:
        flip_bit(entry_path(damaged, uid), -1)
    result = train(cache=damaged, folds=folds, fold=fold)
    assert codes(result.notices).count(Code.TEST_SET) == len(test) == 6
    for member in read_members(tmp_path / "package"):
        learned = [uid for uid, part in parts.items() if part not in ("test", str(member.fold))]
        assert member.trained_on == sorted(map(uid_hash, learned))
    flipped = pd.read_csv(corpus / "truth.csv").set_index(UID)[list(kneekit.FINDINGS)]
    flipped.loc[test] = 1 - flipped.loc[test]
    assert all(each.already_there for each in train(labels=flipped, folds=folds, fold=fold).trained)


def test_lab_and_a_dataset_keep_to_the_folds_and_unlisted_studies_are_left_out(folds, corpus, cache_dir, tmp_path):
    parts = dict(list(folds_in(folds).items())[3:])
    trainable = [uid for uid, part in parts.items() if part != "test"]
    given = {"folds": write_folds(tmp_path / "f.csv", parts)}
    dataset = kneekit.StudyDataset(cache_dir, labels=corpus / "truth.csv", **given)
    assert dataset.uids == trainable and codes(dataset.notices).count(Code.NO_FOLD) == 3
    result = lab.train_on_sources(cache_dir, tmp_path / "p", sources=[corpus / "truth.csv"], fold="none", **given)
    assert result.training.trained[0].member.trained_on == sorted(map(uid_hash, trainable))


def test_folds_that_part_a_report_or_lack_the_fold_are_refused(train, uids, tmp_path):
    own = write_folds(tmp_path / "f.csv", {uid: 1 + number % 2 for number, uid in enumerate(uids)})
    with pytest.raises(KneekitError, match="one of 1, 2, all or none"):
        train(folds=own)
    with pytest.raises(KneekitError, match="same report"):
        train(folds=own, fold=1, studies=study_table(tmp_path / "t.csv", uids, Report=dict.fromkeys(uids[:2], "Same.")))
    assert not (tmp_path / "package").exists()
    train(folds=own, fold=1, studies=study_table(tmp_path / "t.csv", uids, Report=dict.fromkeys(uids[:2], "n/a")))


def test_a_model_that_saw_the_test_set_cannot_be_joined_started_from_or_learned_from(train, folds, corpus, own_package):
    blended = kneekit.blend([corpus / "truth.csv", own_package])
    for path in ({}, {"out": "new", "init": own_package}, {"out": "new", "labels": blended}):
        with pytest.raises(KneekitError, match=r"was trained on \d+ (of the )?test stud"):
            train(folds=folds, **path)
    assert train(folds=folds, replace=True).members_in_package == 1


def test_a_stack_that_learned_from_the_test_set_is_refused_with_the_way_to_mend_it(train, folds, corpus):
    truth, rng = kneekit.read_labels(corpus / "truth.csv").scores, np.random.default_rng(0)
    sources = [0.3 * truth + 0.7 * rng.random(truth.shape) for _ in range(2)]
    with pytest.raises(KneekitError, match=r"kneekit lab fuse --folds \S*folds.csv"):
        train(folds=folds, labels=lab.fuse(sources, truth=truth, method="stack").labels)


@pytest.mark.slow
def test_forgetting_the_folds_does_not_unlock_the_test_set(train, folds, corpus, tmp_path):
    train(folds=folds)
    blended = kneekit.blend([corpus / "truth.csv", tmp_path / "package"])
    for path in ({"replace": True}, {"out": "new", "init": tmp_path / "package"}, {"out": "new", "labels": blended}):
        with pytest.raises(KneekitError, match="locked test set"):
            train(fold="none", **path)
    assert train("refit", labels=blended, folds=folds, fold="none").members_in_package == 1
