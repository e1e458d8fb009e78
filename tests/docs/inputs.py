"""The files that the manual's readers are taken to have, made from the small shared corpus when a page names one."""

import re
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import torch
from pydicom import dcmread

import kneekit
from kneekit.findings import FINDINGS, STUDY_UID
from tests.support import REPOSITORY, write_rows

NOISY_TABLES = ("llm.csv", "a.csv", "b.csv", "c.csv")


class Inputs:
    def __init__(self, corpus, cache, package):
        self.corpus = corpus
        self.truth = pd.read_csv(corpus / "truth.csv", index_col=STUDY_UID)
        self.truth = self.truth.loc[pd.read_csv(corpus / "train.csv")[STUDY_UID], list(FINDINGS)]
        self.makers = {
            "data": lambda path: path.symlink_to(corpus),
            "examples": lambda path: path.symlink_to(REPOSITORY / "examples"),
            "cache": lambda path: shutil.copytree(cache, path),
            "package": lambda path: self.copy_package(package, path),
            "their-package": self.another_hospitals_package,
            "studies.csv": lambda path: shutil.copy(corpus / "train.csv", path),
            "truth.csv": self.truth.to_csv,
            "reports.xlsx": self.reports,
            "annotations.xlsx": self.annotations,
            "folds.csv": self.folds,
            "review-corrections.csv": self.corrections,
            "volumes.csv": self.volumes,
            "new.csv": lambda path: pd.read_csv("volumes.csv").tail(4).to_csv(path, index=False),
            "MRNet-v1.0": self.mrnet,
            "checkpoint.pth": lambda path: torch.save({"state_dict": torch.nn.Linear(2, 3).state_dict()}, path),
        }
        for name in ("dicom", "pacs"):
            self.makers[name] = lambda path: shutil.copytree(corpus / "train_series", path)
        for name in ("labels.csv", "rules.csv"):
            self.makers[name] = lambda path: kneekit.labels(corpus / "train.csv", path)
        for name in ("package-a", "package-b"):
            self.makers[name] = self.cross_validated
        for name in NOISY_TABLES:
            self.makers[name] = self.noisy_labels

    def provide(self, text):
        """Make each known file that ``text`` names, unless it is there already."""
        for name in re.findall(r"(?<![\w./-])[\w.-]+", text):
            if name in self.makers and not Path(name).exists():
                self.makers[name](Path(name))

    def copy_package(self, package, path):
        shutil.copytree(package, path)
        shutil.copytree(f"{package}.runs", f"{path}.runs")

    def train(self, path, overrides, fold=0):
        self.provide("cache")
        kneekit.train("cache", path, labels=self.corpus / "truth.csv", overrides=overrides, fold=fold)

    def cross_validated(self, path):
        self.train(path, {"train.folds": 2, "train.seed": ord(path.name[-1])}, fold="all")

    def another_hospitals_package(self, path):
        """It has the recipe of the reader's cache, and none of its studies."""
        recipe = kneekit.open_cache("cache").recipe
        kneekit.build_cache(self.corpus, "their-cache", recipe=recipe, split="test", workers=1)
        kneekit.train("their-cache", path, labels=self.corpus / "truth.csv", fold="none", blank="unknown")

    def noisy_labels(self, path):
        flipped = np.random.default_rng(NOISY_TABLES.index(path.name)).random(self.truth.shape) < 0.15
        self.truth.where(~flipped, 1 - self.truth).to_csv(path)

    def reports(self, path):
        table = pd.read_csv(self.corpus / "reports.csv", dtype=str)
        table.set_axis(["Accession", "Text"], axis=1).to_excel(path, index=False)

    def annotations(self, path):
        studies = (self.corpus / "train_series").iterdir()
        numbers = {study.name: dcmread(next(study.rglob("*.dcm"))).AccessionNumber for study in studies}
        self.truth.rename(numbers).rename_axis("Accession").to_excel(path)

    def folds(self, path):
        self.provide("cache labels.csv")
        kneekit.split("cache", path, labels="labels.csv", test=0.2)

    def corrections(self, path):
        write_rows(path, [{STUDY_UID: self.truth.index[0], "finding": "ACL", "answer": "yes"}])

    def volumes(self, path):
        """Twenty NIfTI studies with the columns that the guide shows, and their labels."""
        draw, rows = np.random.default_rng(0), []
        affine = np.array([[8.0, 0, 0, -118], [0, 4, 0, -70], [0, 0, 4, -70], [0, 0, 0, 1]])
        Path("images").mkdir()
        for number in range(20):
            voxels = draw.normal(300, 40, (8, 36, 36)).astype(np.int16)
            voxels[2:6, 18:26, 14:22] += 500 * (number % 2)
            nib.save(nib.Nifti1Image(voxels, affine), f"images/{number}.nii.gz")
            cells = {"weighting": "PD", "fat_suppressed": 1, "side": "L", "PatientID": f"p{number}"}
            rows.append({STUDY_UID: f"knee {number:03d}", "path": f"images/{number}.nii.gz", **cells})
        write_rows(path, rows)
        write_rows("labels.csv", [{STUDY_UID: row[STUDY_UID], "PCL": number % 2} for number, row in enumerate(rows)])

    def mrnet(self, path):
        draw = np.random.default_rng(0)
        for split, cases in (("train", range(12)), ("valid", range(12, 16))):
            for plane in ("axial", "coronal", "sagittal"):
                (path / split / plane).mkdir(parents=True)
                for case in cases:
                    np.save(path / split / plane / f"{case:04d}.npy", draw.integers(0, 256, (7, 32, 32), np.uint8))
            for place, finding in enumerate(("abnormal", "acl", "meniscus")):
                lines = [f"{case:04d},{(case + place) % 2}\n" for case in cases]
                (path / f"{split}-{finding}.csv").write_text("".join(lines))
