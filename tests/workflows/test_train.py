import json
import shlex

import numpy as np
import pytest
import torch
from filelock import FileLock

import kneekit
from kneekit.errors import CacheError, OutputError, TableError, TrainingError
from kneekit.notices import Code
from kneekit.packages.manifest import read_members, uid_hash
from kneekit.packages.runs import runs_folder
from kneekit.scoring.auc import scorecard
from kneekit.tables.sidecar import Sidecar, read_sidecar
from kneekit.training import checkpoint
from kneekit.training.objectives import SoftLabels
from tests.support import codes, flags, flip_bit, load_package, rows_of, slow_but_the_first, write_rows, write_scores


@pytest.fixture
def run(corpus, cache_dir, tmp_path):
    def train(*overrides, out="package", **options):
        options = {"labels": corpus / "truth.csv", "device": "cpu"} | options
        return kneekit.train(cache_dir, tmp_path / out, overrides=overrides, **options)

    return train


def sha(result):
    return result.trained[0].member.sha256


def interrupt(name, record):
    raise KeyboardInterrupt


class Offset(SoftLabels):
    """An objective with a parameter of its own."""

    def __init__(self):
        super().__init__()
        self.offset = torch.nn.Parameter(torch.zeros(()))

    def forward(self, output, targets, progress):
        return super().forward(output._replace(logits=output.logits + self.offset), targets, progress)

    def learned(self):
        return {"offset": self.offset.item(), "sources": 2}


def test_the_command_writes_a_member_its_log_and_its_out_of_fold_predictions(corpus, cache_dir, cli, tmp_path):
    out = tmp_path / "package"
    said = cli(
        "train", cache_dir, "--studies", corpus / "train.csv", "--out", out, "--set", "train.folds=2", "--device", "cpu"
    )
    (member,) = read_members(out)
    held_out = kneekit.read_labels(runs_folder(out) / "oof.csv").uids
    assert sorted([*member.trained_on, *map(uid_hash, held_out)]) == sorted(
        map(uid_hash, kneekit.open_cache(cache_dir))
    )
    assert [
        json.loads(line)["epoch"] for line in (runs_folder(out) / member.metrics_file).read_text().splitlines()
    ] == [1, 2]
    assert (member.fold, member.recipe.image.size, read_sidecar(runs_folder(out) / "oof.csv").in_sample) == (0, 32, [])
    assert "annotated studies in the holdout" in said.stdout and "95% interval" in said.stdout


def test_the_holdout_picks_the_epoch_and_the_package_holds_that_epoch(run, corpus, cache_dir, tmp_path):
    log = []
    member = (
        run("train.epochs=6", "train.seed=1", on_epoch=lambda name, record: log.append(record.holdout_auc))
        .trained[0]
        .member
    )
    assert member.holdout_auc == max(log) == log[member.epoch - 1] > log[-1]
    oof = kneekit.read_labels(tmp_path / "package.runs" / "oof.csv").scores
    again = kneekit.predict(cache_dir, tmp_path / "package", only=list(oof.index), device="cpu").table.scores
    np.testing.assert_allclose(again, oof, atol=1e-6)
    assert scorecard(oof, kneekit.read_labels(corpus / "truth.csv").scores).macro_auc == pytest.approx(max(log))


def test_annotations_in_the_holdout_are_reported_and_decide_nothing(run, corpus, tmp_path):
    first = run("train.epochs=3", "train.folds=2", studies=corpus / "train.csv").trained[0]
    held_out = kneekit.read_labels(tmp_path / "package.runs" / "oof.csv").uids
    flip = {"0": "1", "1": "0"}
    rows = [
        {k: flip.get(v, v) for k, v in r.items()} if r["StudyInstanceUID"] in held_out else r
        for r in rows_of(corpus / "train.csv")
    ]
    second = run(
        "train.epochs=3", "train.folds=2", studies=write_rows(tmp_path / "flipped.csv", rows), out="other"
    ).trained[0]
    assert (second.member.sha256, second.member.epoch) == (first.member.sha256, first.member.epoch)
    assert second.annotated.macro_auc == pytest.approx(1 - first.annotated.macro_auc)


def test_the_seed_decides_the_bytes_and_the_callers_randomness_is_left_alone(run):
    state = torch.get_rng_state()
    assert sha(run(out="a")) == sha(run("train.memory_share=0", out="b")) != sha(run("train.seed=1", out="c"))
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    "extra", slow_but_the_first([], ["model.head=windows", "train.ema=0.9", "augment.zoom=0.1", "train.clip_norm=1"])
)
def test_an_interrupted_run_resumes_to_the_same_weights(run, extra):
    settings, epochs = ["train.epochs=3", *extra], []
    whole = run(*settings, out="whole", fold="none", objective=Offset())
    with pytest.raises(KeyboardInterrupt):
        run(*settings, fold="none", objective=Offset(), on_epoch=interrupt)
    resumed = run(*settings, fold="none", objective=Offset(), on_epoch=lambda name, record: epochs.append(record.epoch))
    assert (sha(resumed), epochs) == (sha(whole), [2, 3])
    assert resumed.trained[0].member.objective == whole.trained[0].member.objective


@pytest.mark.slow
def test_a_run_does_not_resume_onto_anything_else(run, corpus, tmp_path, monkeypatch):
    with pytest.raises(KeyboardInterrupt):
        run(on_epoch=interrupt)
    with pytest.raises(TrainingError, match="different settings"):
        run("train.head_rate=0.01")
    rows = rows_of(corpus / "truth.csv")
    with pytest.raises(TrainingError, match="different labels"):
        run(labels=write_rows(tmp_path / "other.csv", [rows[0] | {"ACL": 0.3}, *rows[1:]]))
    with monkeypatch.context() as older, pytest.raises(TrainingError, match="Upgrade"):
        older.setattr(checkpoint, "CHECKPOINT_FORMAT", 0)
        run()
    flip_bit(next((tmp_path / "package.runs").glob("*.safetensors")), -1)
    with pytest.raises(TrainingError, match=r"is damaged.*--restart"):
        run()
    assert run(restart=True).members_in_package == 1


@pytest.mark.slow
def test_members_are_added_kept_and_replaced(run, tmp_path):
    run("train.folds=3", "train.epochs=1", fold=1)
    result = run("train.folds=3", "train.epochs=1", fold="all")
    assert [each.already_there for each in result.trained] == [False, True, False]
    assert (result.members_in_package, len(kneekit.read_labels(tmp_path / "package.runs" / "oof.csv").uids)) == (3, 30)
    assert run("train.epochs=1", fold="none", replace=True).members_in_package == 1
    assert len(list((tmp_path / "package").iterdir())) == 2


def test_two_processes_cannot_train_one_fold_at_once(run, tmp_path):
    with FileLock(tmp_path / "package.runs" / ".locks" / "fold0"):
        with pytest.raises(TrainingError, match="another process is training fold0"):
            run()
        assert run(fold=1).members_in_package == 1


def test_a_nan_loss_stops_with_a_message_and_no_member(run, tmp_path):
    with pytest.raises(TrainingError, match="NaN or infinite"):
        run("train.head_rate=1e30", "train.encoder_rate=1e30")
    assert not (tmp_path / "package" / "manifest.json").exists()


def test_an_undefined_holdout_score_still_leaves_a_model(run, cache_dir, tmp_path):
    result = run(labels=write_scores(tmp_path / "low.csv", dict.fromkeys(kneekit.open_cache(cache_dir), 0.2)))
    assert (result.trained[0].member.epoch, codes(result.notices)) == (2, [Code.NO_REPORTS, Code.NO_HOLDOUT_SCORE])
    assert len(load_package(tmp_path / "package")) == 1


def test_a_recipe_that_does_not_match_the_cache_is_refused_with_the_command_to_run(run, corpus, cli, tmp_path):
    with pytest.raises(CacheError, match=r"image\.size = 32, not 40") as refusal:
        run("image.size=40", 'image.slots=[{name="ONE",plane="Axial",contrast="fluid_fs"}]')
    command = shlex.split(str(refusal.value).partition("does: kneekit ")[2])
    cli(
        *[{"DATA": corpus, "CACHE": tmp_path / "new"}.get(word, word) for word in command],
        "--split",
        "test",
        "--workers",
        1,
    )
    settings = kneekit.open_cache(tmp_path / "new").settings
    assert (settings.size, settings.slices, settings.slot_names) == (40, 5, ("ONE",))


@pytest.mark.slow
def test_what_does_not_join_up_is_counted(run, corpus, tmp_path):
    rows = [
        {"StudyInstanceUID": r["StudyInstanceUID"], "ACL": r["ACL"], "MCL": r["MCL"].strip("0")}
        for r in rows_of(corpus / "truth.csv")
    ]
    with pytest.raises(TrainingError, match="MCL: has positives but no negatives"):
        run(labels=write_rows(tmp_path / "some.csv", rows[4:]))
    found = codes(run(labels=tmp_path / "some.csv", blank="unknown").notices)
    expected = {Code.UNLABELLED_STUDY: 4, Code.UNCACHED_STUDY: 5, Code.UNLABELLED_FINDING: 11}
    assert {code: found.count(code) for code in expected} == expected
    assert "MCL" not in run(labels=tmp_path / "some.csv", blank=0).trained[0].member.unlearned


def test_useless_requests_are_refused(run, corpus, cache_dir, package_dir, tmp_path):
    kneekit.predict(cache_dir, package_dir, tmp_path / "ranks.csv", combine="rank", device="cpu")
    for options, said in [
        ({"labels": tmp_path / "ranks.csv"}, "holds ranks"),
        ({"labels": write_scores(tmp_path / "strangers.csv", {"9.9": 1})}, "None of the 30 cached studies"),
        ({"labels": None}, "nothing to learn from"),
        ({"fold": 5}, "Give 0 to 4"),
    ]:
        with pytest.raises(TrainingError, match=said):
            run(**options)
    with pytest.raises(TableError, match="holds scores, not annotations"):
        run(studies=runs_folder(package_dir) / "oof.csv")
    with pytest.raises(OutputError, match="is not a package"):
        run(out=".")


def test_a_report_about_the_other_knee_or_both_is_flagged(run, cache_dir, tmp_path):
    cache = kneekit.open_cache(cache_dir)
    left = [uid for uid in cache if cache.facts(uid).side == "L"][:3]
    texts = [
        "MRI of the right knee. No effusion.",
        "Right knee: ACL torn. Left knee: normal.",
        "MRI left knee. Normal.",
    ]
    table = write_rows(
        tmp_path / "t.csv", [{"StudyInstanceUID": u, "Report": t} for u, t in zip(left, texts, strict=True)]
    )
    assert [notice.where for notice in run(studies=table).notices if notice.code == Code.REPORT_SIDE] == left[:2]


@pytest.mark.parametrize("group_by", ["scanner", "Site"])
def test_folds_can_follow_the_scanner_or_a_column(run, corpus, cache_dir, tmp_path, group_by):
    cache = kneekit.open_cache(cache_dir)
    group = {uid: cache.facts(uid).scanner if group_by == "scanner" else f"site {n % 7}" for n, uid in enumerate(cache)}
    table = write_rows(tmp_path / "t.csv", [{"StudyInstanceUID": u, "Report": "", "Site": g} for u, g in group.items()])
    run(f"train.group_by={group_by}", "train.epochs=1", "train.folds=2", studies=table)
    held_out = set(kneekit.read_labels(tmp_path / "package.runs" / "oof.csv").uids)
    assert {group[uid] for uid in held_out}.isdisjoint(group[uid] for uid in cache.keys() - held_out)


def test_fine_tuning_starts_from_the_package_and_remembers_what_it_saw(run, corpus, package_dir, tmp_path):
    result = run("train.head_rate=1e-9", "train.encoder_rate=0", "train.folds=2", init=package_dir)
    (parent,), (child,) = load_package(package_dir), load_package(tmp_path / "package")
    torch.testing.assert_close(child.model.head.readout, parent.model.head.readout)
    assert set(child.member.trained_on) >= set(parent.member.trained_on)
    held_out = kneekit.read_labels(tmp_path / "package.runs" / "oof.csv").uids
    assert held_out and set(map(uid_hash, held_out)).isdisjoint(parent.member.trained_on)
    assert Code.IN_SAMPLE in codes(result.notices)
    with pytest.raises(TrainingError, match="none is left to hold out"):
        run(init=package_dir, studies=corpus / "train.csv", fold=1)
    with pytest.raises(TrainingError, match="another architecture"):
        run("model.hidden=8", init=package_dir, fold="none")


@pytest.mark.slow
def test_a_group_with_most_of_the_studies_is_honoured_and_too_few_groups_are_refused(run, cache_dir, tmp_path):
    site = {
        uid: "North" if n < 20 else "north " if n == 20 else f"site {n % 2}"
        for n, uid in enumerate(kneekit.open_cache(cache_dir))
    }

    def by_site(sites, *overrides, **options):
        rows = [{"StudyInstanceUID": uid, "Report": "", "Site": name} for uid, name in sites.items()]
        studies = write_rows(tmp_path / "t.csv", rows)
        return run("train.group_by=Site", "train.epochs=1", *overrides, studies=studies, **options)

    by_site(site, "train.folds=3", fold="all")
    folds = [kneekit.read_labels(path).uids for path in sorted(tmp_path.glob("package.runs/*.oof.csv"))]
    assert [len(fold) for fold in folds] == [4, 5, 21]
    assert [len({site[uid].strip().lower() for uid in fold}) for fold in folds] == [1, 1, 1]
    with pytest.raises(TrainingError, match="makes only 3 groups"):
        by_site(site, fold="all")
    with pytest.raises(TrainingError, match="cannot be split"):
        by_site(dict.fromkeys(site, "North"), fold=1)
    with pytest.raises(kneekit.KneekitError, match="1 of the studies have none"):
        by_site(site | {min(site): ""})


@pytest.mark.slow
def test_corrected_labels_supersede_the_member_and_the_old_one_is_set_aside(run, corpus, tmp_path):
    old, other_seed = run().trained[0].member, run("train.seed=1").trained[0].member
    other_objective = run(objective=Offset()).trained[0].member
    rows = rows_of(corpus / "truth.csv")
    result = run(labels=write_rows(tmp_path / "corrected.csv", [row | {"ACL": row["MCL"]} for row in rows]))
    assert read_members(tmp_path / "package") == [other_seed, other_objective, result.trained[0].member]
    assert [notice.where for notice in result.notices if notice.code == Code.SET_ASIDE] == [old.name]
    assert not list(tmp_path.glob(f"package*/{old.name}*"))
    assert old.name not in read_sidecar(tmp_path / "package.runs" / "oof.csv").settings["members"]
    aside = tmp_path / "package.runs" / "set-aside" / old.name
    assert (read_members(aside), kneekit.verify(aside).problems) == ([old], [])
    assert kneekit.evaluate(aside, corpus / "truth.csv").macro_auc == pytest.approx(old.holdout_auc)


@pytest.mark.parametrize("frozen_by", ["model.trained_blocks=0", "train.encoder_rate=0"])
def test_a_frozen_random_encoder_is_refused_before_anything_is_written(run, tmp_path, frozen_by):
    with pytest.raises(TrainingError, match="starts from random weights"):
        run(frozen_by)
    assert not list(tmp_path.iterdir())


def test_an_objective_may_own_parameters_and_take_several_sources(run, corpus):
    objective = Offset()
    member = run(labels=[corpus / "truth.csv", corpus / "train.csv"], objective=objective).trained[0].member
    assert member.objective["offset"] != 0 == objective.offset.item()


def test_labels_or_studies_must_be_given(cache_dir, cli, tmp_path):
    assert "--labels" in cli("train", cache_dir, "--out", tmp_path, *flags(["train.epochs=1"]), status=2).stderr


def test_the_filler_row_of_a_failed_study_is_not_learned(corpus, cache_dir, tmp_path):
    labels = kneekit.read_labels(corpus / "truth.csv")
    lost = next(iter(kneekit.open_cache(cache_dir)))
    labels = kneekit.LabelTable(labels.scores, sidecar=Sidecar(made_by="predict", unscored=[lost]))
    result = kneekit.train(cache_dir, tmp_path, labels=labels, fold="none", device="cpu")
    assert [notice.where for notice in result.notices if notice.code == Code.FILLED_ROW] == [lost]
    assert len(result.trained[0].member.trained_on) == 29


def test_a_model_that_diverges_on_its_last_step_does_not_spoil_the_package(corpus, cache_dir, own_package):
    overrides = ["train.epochs=1", "train.batch_size=64", "train.head_rate=1e30", "train.encoder_rate=1e30"]
    with pytest.raises(TrainingError, match="NaN or infinite"):
        kneekit.train(cache_dir, own_package, labels=corpus / "truth.csv", fold="none", overrides=overrides)
    assert (kneekit.verify(own_package).problems, kneekit.verify(own_package).checked) == ([], 1)
