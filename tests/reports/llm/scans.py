"""Small cached studies whose every slice has its own grey, and a vision model's answers about them."""

import base64
import csv
import json

import cv2
import numpy as np

from kneekit.cache.entry import entry_path, write_entry
from kneekit.imaging.study import SlotOrigin, StudyImages
from kneekit.notices import Notice
from kneekit.recipe import load_recipe
from kneekit.reports.llm.questions import pictures_in
from kneekit.tables.label_files import read_labels
from kneekit.vocabulary import Side
from tests.reports.llm.stub import completion

SIZE = 16
SETTINGS = load_recipe("windows", {"image.size": SIZE}).image
ONE_SERIES = {"SAG_FLUID_FS": 3}
SIDED = ["MCL", "Medial Meniscus", "Lateral Meniscus", "Medial OA", "Lateral OA"]


def grey(index):
    return 20 + 5 * index


class Scans:
    """A cache, and the table of reports that goes with it."""

    def __init__(self, folder):
        self.cache, self.table, self.out = folder / "cache", folder / "train.csv", folder / "labels.csv"
        self.reports = {}

    def add(self, uid, report=None, *, side=Side.LEFT, slots=ONE_SERIES, codes=(), settings=SETTINGS, mark=None):
        """``slots`` gives each series' length, or its slices' indices. ``mark`` makes one pixel differ by study."""
        self.list(uid, f"Case {len(self.reports)}. The ACL is torn." if report is None else report)
        pixels = {}
        for name, slices in slots.items():
            indices = range(slices) if isinstance(slices, int) else slices
            pixels[name] = np.stack([np.full((SIZE, SIZE), grey(index), np.uint8) for index in indices])
            pixels[name][:, 0, 0] = len(self.reports) if mark is None else mark
        origins = {name: SlotOrigin(f"{uid}.7", len(pixels[name]), 3, (0.3, 0.3), (150, 150), None) for name in pixels}
        notices = tuple(Notice(code, "planted", uid) for code in codes)
        study = StudyImages(uid, side, "geometry", origins, "", "Scannerco", notices, pixels)
        write_entry(self.cache, study, settings, "source")
        return entry_path(self.cache, uid)

    def list(self, uid, report):
        self.reports[uid] = report
        with self.table.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("StudyInstanceUID", "Report"), *self.reports.items()])

    @property
    def labels(self):
        return read_labels(self.out)

    @property
    def evidence(self):
        with self.out.with_name("labels.evidence.csv").open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    def codes(self, uid):
        return [notice.code for notice in self.labels.sidecar.notices if notice.where == uid]


def asked_about(body):
    return body["response_format"]["json_schema"]["schema"]["properties"]


def sightings(call, changes=None, **response):
    """An answer that fits the call's schema. ``changes`` gives other fields, by finding."""
    answer = {}
    for finding, schema in asked_about(call.body).items():
        grades = {name: grade["enum"][-1] for name, grade in schema["properties"]["grades"]["properties"].items()}
        usual = {"evidence": f"{finding} is seen.", "slices": [2], "grades": grades, "probability": 0.9}
        answer[finding] = usual | (changes or {}).get(finding, {})
    return completion(json.dumps(answer), **response)


def hint_of(call):
    return call.body["messages"][1]["content"][0]["text"]


def captions_of(call):
    return [part["text"] for part in call.body["messages"][1]["content"][1:] if part["type"] == "text"]


def sheets_of(body):
    files = [base64.b64decode(url.removeprefix("data:image/jpeg;base64,")) for url in pictures_in(body)]
    return [cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_GRAYSCALE) for file in files]
