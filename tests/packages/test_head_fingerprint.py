"""An edit to a head's code is noticed, by ``predict`` and by ``train``."""

import numpy as np
import pytest
import torch

import kneekit
from kneekit.errors import PackageError
from kneekit.models import registry
from kneekit.models.heads.slots import SlotHead
from kneekit.models.network import KneeModel
from kneekit.notices import Code
from kneekit.packages.fingerprint import fingerprints
from kneekit.packages.manifest import read_members, write_members
from kneekit.packages.probe import MODEL_TOLERANCE, answer_distance, head_probe
from tests.models.heads import register_pool, stir
from tests.support import MICRO, add_model, codes, load_package


@pytest.fixture(autouse=True)
def empty_registry(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})


def model_with(head):
    torch.manual_seed(0)
    model = KneeModel(kneekit.load_recipe("tiny", [*MICRO, f"model.head={head}"]))
    stir(model.head)
    return model


@pytest.mark.parametrize(
    "edit", [{".tanh()": ".relu()"}, {".mT": ".mT * 0"}, {".mT": ".mT * -1"}, {".mT": ".mT * 1.1"}]
)
def test_an_edit_to_the_attention_is_refused_unless_the_member_is_older(tmp_path, edit):
    register_pool()
    member = add_model(tmp_path, "one", model_with("pool"))
    assert load_package(tmp_path)
    register_pool(edit)
    with pytest.raises(PackageError, match="head 'pool' does not answer its fingerprint"):
        load_package(tmp_path)
    write_members(tmp_path, [member.model_copy(update={"head_fingerprint": []})])
    assert load_package(tmp_path)


@pytest.mark.parametrize("head", registry.part_names("head"))
def test_rounding_hardly_moves_the_fingerprint_of_a_head_and_its_encoder_not_at_all(head):
    model = model_with(head)
    before = fingerprints(model)
    with torch.no_grad():
        model.encoder.mean += 30
        after = fingerprints(model)
        assert after.model != before.model and after.head == before.head
        for parameter in model.head.parameters():
            parameter *= 1 + 1e-6 * torch.randn_like(parameter)
    assert answer_distance(fingerprints(model).head, before.head) < MODEL_TOLERANCE / 20


def test_the_features_that_stored_fingerprints_rest_on_never_change():
    rows, features = head_probe(kneekit.load_recipe("tiny"), (2, 2, 8))
    assert [[(window.slot, window.start) for window in row] for row in rows] == [
        [(0, 0), (3, 1), (5, 2)],
        [(0, 0), (0, 2)],
        [(0, 0), (0, 2)],
    ]
    np.testing.assert_allclose(features.sum((1, 2, 3)), [28.459, 11.626, 8.866, 23.353, 28.368, 0.43, 0.813], atol=1e-3)


def test_an_edit_to_a_built_in_head_trains_again_and_keeps_the_earlier_member(corpus, cache_dir, tmp_path, monkeypatch):
    def train():
        options = {"labels": corpus / "truth.csv", "overrides": ["train.epochs=1"], "device": "cpu"}
        return kneekit.train(cache_dir, tmp_path / "package", **options).trained[0]

    first, relevance = train().member, SlotHead.relevance
    with monkeypatch.context() as edit:
        edit.setattr(SlotHead, "relevance", lambda head, tokens: -relevance(head, tokens))
        second = train()
        assert not second.already_there and Code.SET_ASIDE in codes(second.notices)
        assert read_members(tmp_path / "package") == [second.member] != [first]
        assert train().already_there
    assert load_package(tmp_path / "package.runs" / "set-aside" / first.name)[0].member == first
