"""The head ``linear`` on made-up features, in which the place of each finding is known."""

import numpy as np
import pytest
import torch
from sklearn.metrics import log_loss, roc_auc_score

import kneekit
from kneekit.errors import ModelError
from kneekit.models.bag import make_bag
from kneekit.models.heads import HeadSpec, linear, ridge
from kneekit.models.heads.linear import LinearHead
from kneekit.models.network import KneeModel
from kneekit.models.preflight import check_model
from kneekit.models.sampling import Window

SPEC = HeadSpec(features=16, findings=3, slots=2, hidden=1, dropout=0)
ROW = [Window(slot, np.zeros((4, 1, 1), np.uint8), start, 1) for slot in (0, 1) for start in range(4)]


def studies(count, seed):
    """The first finding shows in one cell of window 1, the second in one of window 6, and the third nowhere."""
    generator = torch.Generator().manual_seed(seed)
    labels = (torch.rand(count, 3, generator=generator) < 0.3).float()
    features = torch.randn(count, 8, 3, 3, 16, generator=generator)
    features[:, 1, 0, 2] += labels[:, 0, None]
    features[:, 6, 2, 0] -= labels[:, 1, None]
    return features, labels


def solved(features, labels, weights=None, head=None):
    head = head or LinearHead(SPEC)
    head.solve(
        lambda row: (features[row], make_bag([ROW])), labels, torch.ones_like(labels) if weights is None else weights
    )
    return head


def answers(head, features):
    with torch.no_grad():
        return head(features.flatten(0, 1), make_bag([ROW] * len(features)))


def aucs(head):
    features, labels = studies(300, 9)
    return roc_auc_score(labels, answers(head, features).logits, average=None)


@pytest.fixture(scope="module")
def head():
    return solved(*studies(80, 0))


def test_it_finds_the_few_regions_that_matter_and_looks_there(head):
    features, labels = studies(300, 9)
    assert aucs(head)[:2].min() > 0.95
    cells = answers(head, features).cells
    torch.testing.assert_close(cells.sum((2, 3, 4)), torch.ones(300, 3))
    assert np.unravel_index(cells[labels[:, 0] == 1, 0].mean(0).argmax().item(), (8, 3, 3)) == (1, 0, 2)


def test_it_is_sure_only_of_what_it_can_see(head):
    features, labels = studies(300, 9)
    probabilities = answers(head, features).logits.sigmoid()
    seen, _, unseen = (log_loss(labels[:, finding], probabilities[:, finding]) for finding in range(3))
    assert seen < 0.25 and unseen < 1.1 * log_loss(labels[:, 2], [0.3] * 300)


def test_a_label_without_weight_has_no_effect_and_a_finding_without_any_does_no_harm():
    features, labels = studies(40, 0)
    weights = torch.ones_like(labels)
    weights[::3], weights[:, 2] = 0, 0
    first, second = (
        answers(solved(features, own, weights), features).logits for own in (labels, labels.where(weights > 0, 1))
    )
    torch.testing.assert_close(first, second)
    assert first.isfinite().all()


def test_an_absent_slot_counts_as_an_average_one_and_padding_as_nothing(head):
    features = studies(2, 9)[0]
    whole = answers(head, features)
    with torch.no_grad():
        padded = head(torch.cat([features[0, :4], features[1]]), make_bag([ROW[:4], ROW]))
    torch.testing.assert_close(padded.logits[0], whole.context[0, :, :36].sum(-1) + head.bias)
    torch.testing.assert_close(padded.logits[1], whole.logits[1])
    assert not padded.attention[0, :, 4:].any()


def test_solving_again_keeps_what_the_new_studies_cannot_teach():
    features, labels = studies(40, 1)
    weights = torch.tensor([1.0, 0, 1]).expand(40, -1)
    assert aucs(solved(features, labels, weights))[1] == 0.5
    assert aucs(solved(features, labels, weights, head=solved(*studies(80, 0))))[:2].min() > 0.95


def test_a_large_training_set_is_solved_within_the_memory_limits(monkeypatch):
    monkeypatch.setattr(linear, "MAX_SOLVED_STUDIES", 100)
    monkeypatch.setattr(ridge, "MAX_KERNEL_BYTES", 4 * 72 * 70**2)
    (features, labels), asked, head = studies(300, 0), [], LinearHead(SPEC)
    head.solve(lambda row: asked.append(row) or (features[row], make_bag([ROW])), labels, torch.ones_like(labels))
    assert len(set(asked)) == 100 and aucs(head)[:2].min() > 0.95


def test_an_encoder_without_a_map_and_a_bad_option(monkeypatch):
    monkeypatch.setattr("kneekit.models.encoders.small_cnn.SmallCnnEncoder.cell_features", 0)
    recipe = kneekit.load_recipe("tiny", ["model.head=linear"])
    check_model(recipe, ["ACL"])
    assert not KneeModel(recipe).encoder.gives_cells
    with pytest.raises(ModelError, match=r"head_options\.grid is 0"):
        LinearHead(SPEC, grid=0)
