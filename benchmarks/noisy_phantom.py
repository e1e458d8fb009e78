"""Training from noisy sources on the hard phantom, at a size where one run takes seconds.

An encoder that has learned another seed's corpus stands for a pretrained one, and stays frozen. From random weights, so
short a run learns each finding at a moment that is mostly luck, and that would hide any gap between two methods.
"""

import shutil

from safetensors.numpy import load_file, save_file

import kneekit
import lab
from benchmarks.hard_phantom import CPU_SIZE, make_corpus

ANNOTATED = 58
FUSED = ("mean", "dawid-skene", "auto")
TRAINED = {"confusion": lab.ConfusionSettings(), "trace": lab.ConfusionSettings("trace")}

SMALL = CPU_SIZE | {
    "image.size": 32,
    "model.hidden": 32,
    "train.windows": 16,
    "train.batch_size": 4,
    "train.epochs": 8,
    "train.layer_decay": 1,
    "train.average_epochs": 1,
    "augment.parts": [],
    "predict.groups": "disjoint",
}
FROZEN = SMALL | {"model.trained_blocks": 0, "model.drop_path": 0, "train.batch_size": 8, "train.head_rate": 6e-3}


def make_caches(folder, seed, splits=("train", "test")):
    make_corpus(folder / "data", seed, workers=1)
    for split in splits:
        kneekit.build_cache(folder / "data", folder / split, split=split, recipe="best", overrides=SMALL, workers=1)


def make_encoder(folder):
    """Train one on the true labels of a corpus of its own, and return its file."""
    make_caches(folder, 0, ["train"])
    kneekit.train(folder / "train", folder / "package", labels=folder / "data/truth.csv", fold="none", device="cpu")
    (weights,) = (folder / "package").glob("*.safetensors")
    save_file({k: v for k, v in load_file(weights).items() if "backbone" in k}, folder / "encoder.safetensors")
    return folder / "encoder.safetensors"


def trained_auc(folder, overrides, scenario, method, seed, recipe="best"):
    """The macro AUC on the test studies' truth. The seed decides the sources' errors and the training."""
    truth = kneekit.read_labels(folder / "data/truth.csv").scores.loc[list(kneekit.open_cache(folder / "train"))]
    truth, annotations = truth.reset_index(), truth[:ANNOTATED].reset_index()
    sources = [each.path for each in lab.write_sources(truth, folder / "sources", scenario=scenario, seed=seed)]
    package = folder / "package"
    shutil.rmtree(package, ignore_errors=True)  # its runs stay, and with them the frozen encoder's features
    recipe = kneekit.load_recipe(recipe, overrides | {"train.seed": seed})
    options = {"recipe": recipe, "studies": annotations, "fold": "none", "device": "cpu"}
    if method in TRAINED:
        lab.train_on_sources(folder / "train", package, sources=sources, settings=TRAINED[method], **options)
    else:
        labels = truth if method == "truth" else lab.fuse(sources, method=method, truth=annotations).labels
        kneekit.train(folder / "train", package, labels=labels, **options)
    scores = kneekit.predict(folder / "test", package, device="cpu").table
    return kneekit.evaluate(scores, folder / "data/truth.csv").card.macro_auc
