"""The progress display: figures and time left, on a terminal and in a log."""

import re
import sys

import pytest

import kneekit
from kneekit.cli import console
from kneekit.cli.tracker import ProgressTracker, time_left
from kneekit.progress import show_figures, start_part
from tests.support import flags


class Watched:
    """A tracker whose clock a test moves."""

    def __init__(self):
        self.now, self.rows = 0.0, []
        self.tracker = ProgressTracker(lambda rows: setattr(self, "rows", rows), lambda: self.now)

    def steps(self, task, done, total, seconds_each):
        for step in done:
            self.now += seconds_each
            self.tracker(task, step, total)
        return [str(row) for row in self.rows]


def test_time_left_is_of_the_steps_that_were_watched_so_a_resumed_run_is_right():
    watched = Watched()
    assert watched.steps("Training", [901], 1200, 2) == ["Training: 901 of 1200"]
    assert watched.steps("Training", range(902, 961), 1200, 2) == ["Training: 960 of 1200, 8 min left"]
    assert watched.steps("Training", range(961, 1201), 1200, 2) == ["Training: 1200 of 1200"]


def test_steps_that_were_skipped_are_forgotten_and_a_task_may_begin_again():
    watched = Watched()
    watched.steps("Caching", range(1, 501), 600, 0.001)
    assert watched.steps("Caching", range(501, 521), 600, 1) == ["Caching: 520 of 600, 80 s left"]
    assert watched.steps("Caching", range(1, 11), 30, 3) == ["Caching: 10 of 30, 60 s left"]


def test_figures_stay_until_replaced_and_the_whole_counts_the_folds_to_come():
    watched = Watched()
    start_part(watched.tracker, "Training", "Folds", 1, 5)
    show_figures(watched.tracker, "Training", {"loss": 0.7, "AUC": 0.8126})
    show_figures(watched.tracker, "Training", {"loss": 0.41})
    assert watched.steps("Training", range(1, 41), 100, 30) == [
        "Folds: 1 of 5, 3 h 00 min left",
        "Training: 40 of 100, loss 0.410, AUC 0.813, 30 min left",
    ]
    assert watched.steps("Predicting", [1], 9, 1) == ["Predicting: 1 of 9"]


@pytest.mark.parametrize(("seconds", "said"), [(0.2, "0 s"), (99, "99 s"), (150.1, "3 min"), (7190, "2 h 00 min")])
def test_time_in_words(seconds, said):
    assert time_left(seconds) == f"{said} left"


def test_a_log_gets_plain_lines_with_loss_auc_and_time_left(cli, corpus, cache_dir, tmp_path, monkeypatch):
    monkeypatch.setattr(console, "LOG_EVERY_S", 0)
    monkeypatch.setattr("kneekit.cli.tracker.SAMPLE_EVERY_S", 0)
    monkeypatch.setattr("kneekit.training.loop.CHECK_EVERY_STEPS", 1)
    arguments = ["--labels", corpus / "truth.csv", "--out", tmp_path / "package", *flags(["train.folds=2"])]
    log = cli("train", cache_dir, *arguments, "--fold", "all").stderr
    assert re.search(r"Folds: 1 of 2, \d+ s left\. Training \S+: 3 of 4, loss 0\.\d+, AUC 0\.\d+, \d+ s left\n", log)
    losses = re.findall(r"loss ([\d.]+).*\n\S+, epoch \d: loss ([\d.]+)", log)  # of an epoch's last step, and its own
    assert len(losses) == 4 and all(float(a) == pytest.approx(float(b), abs=6e-4) for a, b in losses)
    assert "\r" not in log and "\x1b" not in log


def test_a_narrow_terminal_keeps_the_figures_and_a_message_clears_the_bar_first(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("TERM", "xterm")
    task = "Training baseline-fold0-0123abcd"
    with console.progress_display() as progress:
        show_figures(progress, task, {"loss": 0.41, "AUC": 0.8})
        progress(task, 1200, 6000)
        console.say("epoch [1]")
    shown = capsys.readouterr().err
    assert "loss 0.410, AUC 0.800" in shown and "\x1b[2Kepoch [1]\n" in shown


def test_a_plain_callback_gets_three_arguments_and_one_task_a_member(corpus, cache_dir, tmp_path):
    calls = []
    options = {"labels": corpus / "truth.csv", "fold": "all", "overrides": ["train.folds=2"]}
    result = kneekit.train(cache_dir, tmp_path / "package", progress=lambda *call: calls.append(call), **options)
    totals = {task: total for task, _, total in calls}
    assert list(totals) == [f"Training {each.member.name}" for each in result.trained]
    assert calls == [(task, step, total) for task, total in totals.items() for step in range(1, total + 1)]
