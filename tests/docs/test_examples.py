"""Each page's ``sh`` and ``python`` blocks are run in their order, in an empty folder, with shrunken recipes.

A file that a page only takes the reader to have comes from ``inputs.py``. A line that cannot be run is in ``NOT_RUN``.
"""

import json
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest

import kneekit
from kneekit import recipe
from kneekit.models import registry
from kneekit.models.encoders.small_cnn import SmallCnnEncoder
from tests.docs.inputs import Inputs
from tests.docs.pages import PAGES, command_of, flags_of, steps
from tests.reports.llm.scans import asked_about, sightings
from tests.reports.llm.stub import Stub, completion
from tests.support import MICRO, rows_of

NOT_RUN = {
    r"^make |^source |^pip install": "It makes or changes an environment.",
    r"^kneekit demo$": "It takes minutes. tests/test_demo.py runs it.",
    r"^kaggle ": "It needs Kaggle.",
    r"hf-hub:": "It downloads weights. tests/test_real_weights.py loads them.",
    r"^pip wheel |--add-wheel my_parts": "It needs a package index. tests/models/test_plugins.py bundles a plug-in.",
}
"""Patterns of shell lines, each with its reason. ``test_pages.py`` still checks their flags."""

SMALL_MODEL = [*MICRO, "model.encoder=small_cnn", "train.epochs=1", "train.folds=2"]


class Reader:
    """Follows a page as its reader would, but with less data, one process and a stand-in for any LLM server."""

    def __init__(self, cli, inputs, endpoint, monkeypatch):
        self.cli, self.inputs, self.endpoint, self.monkeypatch = cli, inputs, endpoint, monkeypatch
        self.names, self.printed, self.most_studies = {}, [], 30

    def follow(self, step):
        if step.kind == "file":
            path = Path(step.path).resolve()
            path.parent.mkdir(exist_ok=True)
            path.write_text(step.text, encoding="utf-8")
            if path.suffix == ".py":
                self.monkeypatch.syspath_prepend(path.parent)
                runpy.run_path(str(path))
        elif step.kind == "python":
            self.inputs.provide(" ".join(re.findall(r'"([^"\n]*)"', step.text)))
            exec(step.text, self.names)
        elif not any(re.search(pattern, step.text) for pattern in NOT_RUN):
            self.type(shlex.split(step.text))

    def type(self, words):
        if words[0] == "kneekit":
            self.run_kneekit(words)
        elif words[:2] == ["cp", "-r"]:
            shutil.copytree(*words[2:])
        elif words[0] == "python":
            self.inputs.provide(" ".join(words))
            self.monkeypatch.setattr(sys, "argv", words[1:])
            runpy.run_path(words[1], run_name="__main__")
        else:
            pytest.fail(f"Teach this test to run '{shlex.join(words)}', or give the reason in NOT_RUN.")

    def run_kneekit(self, words):
        command, arguments = command_of(words)
        if words[1] != "synth":  # its argument is its output, and `data` would be a link to the shared corpus
            self.inputs.provide(re.sub(r"--out \S+", "", " ".join(arguments)))
        words = [self.inputs.truth.index[0] if word == "UID" else word for word in words[1:]]
        if "--workers" in flags_of(command):
            words += ["--workers", "1"]
        if "--endpoint" in words:
            words[words.index("--endpoint") + 1] = self.endpoint
        if words[0] == "synth":
            place = words.index("--studies") + 1
            words[place] = 1 if "real" in words else min(int(words[place]), self.most_studies)
        if words[0] == "predict" and "--explain" in words:
            words += ["--split", "train"]
        if words[:2] == ["lab", "plan"] and "--budget" in words:
            words[words.index("--budget") + 1] = 100
        if words[0] == "bundle":
            words += ["--skip-wheel", "all"]
        result = self.cli(*words)
        self.printed.append(result.output)
        if words[:2] == ["lab", "plan"]:
            self.annotate(words[words.index("--out") + 1])

    def annotate(self, worklist):
        table = pd.read_csv(worklist)
        table["label"] = [self.inputs.truth.loc[row.StudyInstanceUID, row.finding] for row in table.itertuples()]
        table.to_csv(worklist, index=False)


def answer(call):
    """What a language model might say: of images anything, and of a report its first long word for every finding."""
    if not isinstance(call.report, str):
        return sightings(call)
    claim = {"quote": re.search(r"\b[^\W\d]{4,}\b", call.report)[0], "state": "present", "percent": 90}
    return completion(json.dumps(dict.fromkeys(asked_about(call.body), claim)))


@pytest.fixture
def reader(cli, corpus, cache_dir, package_dir, tmp_path, monkeypatch):
    small, read = recipe.parse_overrides(SMALL_MODEL), recipe._read

    def shrunken(source):
        values = read(source)
        for key, value in small.items():
            recipe._assign(values, key, value, "")
        return values

    monkeypatch.setattr(recipe, "_read", shrunken)
    monkeypatch.setattr(SmallCnnEncoder, "has_pretrained_weights", True)  # so that `probe` may freeze it
    monkeypatch.setattr(registry, "_registered", {})
    monkeypatch.chdir(tmp_path)
    server = Stub()
    server.respond = answer
    yield Reader(cli, Inputs(corpus, cache_dir, package_dir), server.url, monkeypatch)
    server.close()
    for path in tmp_path.rglob("*.py"):  # other tests have modules of the same names
        sys.modules.pop(path.stem, None)


def a_whole_submission(_):
    assert kneekit.read_labels("submission.csv").scores.dropna().shape == (5, 12)


def a_test_set_and_a_second_day(reader):
    assert rows_of("figures/flow.csv")[-1] == {"step": "Evaluated", "studies": "6"}
    assert "Methods" in Path("report.html").read_text(encoding="utf-8")
    assert "10 new rows" in reader.printed[-2]
    assert pd.read_excel("results.xlsx")["Accession number"].nunique() == reader.most_studies + 10


def every_linked_study_is_scored(reader):
    assert sorted(kneekit.read_labels("predictions.csv").uids) == sorted(reader.inputs.truth.index)
    assert len(rows_of("studies.csv")) == len(rows_of("truth.csv")) == len(reader.inputs.truth)


def only_the_readers_findings(_):
    assert list(kneekit.read_labels("predictions.csv").scores.dropna()) == ["PCL"]
    assert kneekit.read_labels("mrnet-scores.csv").scores.dropna().shape == (4, 3)


def the_encoder_also_suits_the_head_of_best(_):
    own = {"model.encoder": "my_encoder", "model.head": "spatial"}
    assert kneekit.train("cache", "spatial", labels="labels.csv", overrides=own).trained
    assert kneekit.load_model("mine").recipe.model.encoder_options == {"width": 64}


OUTCOMES = {
    "README.md": a_whole_submission,
    "competition.md": a_whole_submission,
    "tutorial.md": a_test_set_and_a_second_day,
    "hospital.md": every_linked_study_is_scored,
    "your-findings.md": only_the_readers_findings,
    "your-model.md": the_encoder_also_suits_the_head_of_best,
}
"""What some pages promise, beyond commands that succeed."""


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if steps(page)])
def test_the_examples_run(page, reader):
    if page == "phantom.md":
        reader.most_studies = 4
    if page == "locations.md":
        reader.inputs.train(Path("package"), {"model.head": "spatial"})
    for step in steps(page):
        reader.follow(step)
    if page in OUTCOMES:
        OUTCOMES[page](reader)


@pytest.mark.parametrize("pattern", NOT_RUN)
def test_each_excuse_is_still_needed(pattern):
    assert any(re.search(pattern, step.text) for page in PAGES for step in steps(page) if step.kind == "sh")
