import copy
import itertools
import math

import numpy as np
import pytest
import torch

from kneekit.errors import KneekitError
from kneekit.tables.label_files import read_labels
from lab import ConfusionLoss, ConfusionSettings, LabError, Scenario, Source, simulate, write_sources
from lab.explorer.free_logits import JointLoss, SourceLoss
from lab.learning.learned_rates import AT_LIMIT
from lab.learning.linear import LinearClassifier
from lab.learning.vote_model import VoteModel, logits_of
from lab.simulation.sources import SCENARIOS
from lab.simulation.world import draw_features

EVERY_LIKELIHOOD = [ConfusionSettings(), ConfusionSettings("hsic"), ConfusionSettings("none")]
RATES = np.array([[0.1, 0.3], [0.2, 0.05]])  # false-positive, then false-negative, of two sources


def loss_with(settings, rates=RATES):
    loss = ConfusionLoss(rates.shape[1], 1, settings=settings)
    loss.confusion.logits.data[:] = logits_of(torch.tensor(rates)[:, None, :, None], settings.column_dominant)
    return loss


def world(scenario, studies=3000):
    rng = np.random.default_rng(0)
    truth = (rng.random((studies, 12)) < 0.35) * 1.0
    return draw_features(truth, rng)[:, :2], scenario.draw(truth[:, :2], rng), truth[:, :2]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (ConfusionSettings(lam=0), -math.log(0.45 * 0.375) / 2),
        (ConfusionSettings(lam=0.5), (-math.log(0.45 * 0.375) + 0.5 * (1.7 + 1.65)) / 2),
        (ConfusionSettings("hsic", lam=0.5), (-math.log(0.45 * 0.375) + 0.5 * (0.7**2 + 0.65**2)) / 2),
        (ConfusionSettings("none"), -math.log(0.5 * 0.1 * 0.7 + 0.5 * 0.8 * 0.05)),
    ],
)
def test_the_loss_of_a_yes_and_a_no_worked_out_on_paper(settings, expected):
    value = loss_with(settings)(torch.zeros(1, 1), torch.tensor([[[1.0], [0.0]]]))
    assert value.item() == pytest.approx(expected)


def taught(loss, labels, **others):
    """The target and the weight of each cell, from the slopes of a cross-entropy at two logits."""
    slopes = []
    for logit in (0.0, math.log(3)):
        logits = torch.full_like(labels[:, 0], logit, requires_grad=True)
        loss.eval()(logits, labels, **others).sum().backward()
        slopes.append(logits.grad * labels.shape[2])
    weights = 4 * (slopes[1] - slopes[0])
    return 0.5 - slopes[0] / weights, weights


def started(labels, settings=None):
    loss = ConfusionLoss(*labels.shape[1:], settings=settings)
    loss.start_from(torch.as_tensor(labels))
    return loss


def test_the_consensus_of_a_yes_and_a_no_worked_out_on_paper():
    loss = loss_with(ConfusionSettings())
    loss.confusion.copying.data[:], loss.confusion.prevalence.data[:] = -20, 0
    split, all_no, all_yes = (a / (a + b) for a, b in ((0.8 * 0.05, 0.1 * 0.7), (0.01, 0.63), (0.76, 0.03)))
    targets, _ = taught(loss, torch.tensor([[[1.0], [0]], [[0], [0]], [[1], [1]]]))
    assert targets.flatten().tolist() == pytest.approx([(split - all_no) / (all_yes - all_no), 0, 1], abs=1e-4)


def test_the_chances_of_all_votes_sum_to_one_and_give_the_rates():
    torch.manual_seed(0)
    model = VoteModel(2 * torch.randn(2, 1, 3, 1), torch.randn(3, 3), torch.zeros(1, 1), torch.zeros(3, 1), True)
    votes = torch.tensor(list(itertools.product([0.0, 1.0], repeat=3)))[..., None]
    absent, present = model.log_chances(votes, torch.ones_like(votes)).sum(2).exp()
    assert (absent.sum(), present.sum()) == pytest.approx((1, 1), abs=1e-5)
    counted = torch.stack([(absent[:, None] * votes).sum(0), (present[:, None] * (1 - votes)).sum(0)])
    assert counted.numpy() == pytest.approx(model.rates()[:, 0].numpy(), abs=1e-5)
    assert (model.rates().sum(0) < 1).all()


@pytest.mark.parametrize("settings", EVERY_LIKELIHOOD)
def test_a_higher_score_pulls_higher_and_a_doubtful_label_pulls_less(settings):
    def pull(scores, weights=(1.0, 1.0)):
        logits, cell = torch.zeros(1, 1, requires_grad=True), lambda values: torch.tensor(values)[None, :, None]
        loss_with(settings)(logits, cell(scores), weights=cell(weights)).backward()
        return -logits.grad.item()

    assert np.diff([pull([score, 1.0]) for score in (0.1, 0.4, 0.6, 0.9)]).min() > 0
    assert pull([1.0, 1.0], (0.4, 0.4)) == pytest.approx(0.4 * pull([1.0, 1.0]))
    assert pull([1.0, 0.0], (0.2, 1.0)) < pull([1.0, 0.0]) < pull([1.0, 0.0], (1.0, 0.2))
    assert pull([0.5, 1.0]) == pull([math.nan, 1.0])  # a tie is no opinion


@pytest.mark.parametrize("settings", EVERY_LIKELIHOOD)
def test_a_silent_score_is_learned_only_where_no_source_speaks(settings):
    loss, labels = loss_with(settings), torch.tensor([[[0.1], [0.2]], [[0.1], [1.0]]])
    spoken = torch.tensor([[[0.0], [0]], [[0], [1]]])
    given = {"spoken": spoken, "weights": spoken.clamp_min(0.25)}
    targets, weights = taught(loss, labels, **given)
    assert (targets[0].item(), weights[0].item()) == pytest.approx((0.15, 0.25), abs=1e-5)
    assert targets[1] == taught(loss, labels.where(spoken > 0, math.nan))[0][1]
    loss.zero_grad()
    loss(torch.zeros(2, 1), labels, **given)[0].backward()
    assert not loss.confusion.logits.grad.any()


def test_the_consensus_keeps_to_the_sources_own_scale():
    """A lone source teaches its scores, and a finding that is never more than a sprain gets no positives."""
    rng = np.random.default_rng(0)
    columns = [rng.choice(scores, 200) for scores in ([0.0, 1.0], [0.03, 0.14], [0.02, 0.06, 0.8, 0.96], [0.0], [0.9])]
    labels = torch.tensor(np.column_stack([*columns, np.full(200, np.nan)])).float()[:, None]
    targets, weights = taught(started(labels), labels)
    errors = (targets - labels[:, 0]).abs().amax(0)
    assert (errors[[0, 1, 3, 4]] < 1e-4).all() and errors[2] < 0.1
    assert targets[labels[:, 0, 2].argsort(), 2].diff().min() > -1e-5
    assert not weights[:, 5].any()


def test_a_source_that_misses_most_positives_is_learned_from_the_votes():
    planted = [(0.02, 0.7), (0.6, 0.05), (0.1, 0.1), (0.15, 0.2)]
    _, labels, _ = world(Scenario(tuple(Source(*rates) for rates in planted)))
    labels[:, 2] = 0.4 + 0.2 * labels[:, 2]  # and one that never writes more than 0.6
    assert started(labels).rates.mean(1).numpy() == pytest.approx(np.array(planted), abs=0.04)


def test_no_fit_takes_a_source_for_a_liar():
    _, labels, _ = world(Scenario((Source(0.1, 0.1),) * 3 + (Source(0.9, 0.9),)), 500)
    sums = started(labels, ConfusionSettings("none")).rates.sum(2)
    assert (sums[:3] < 0.3).all() and (sums[3] > AT_LIMIT).all() and (sums[3] < 1).all()


@pytest.mark.parametrize("labels", [[math.nan, math.nan], [0.0, 3.0], [-1.0, 1.0]])
def test_labels_that_give_no_start_are_refused(labels):
    with pytest.raises(LabError, match="scores from 0 to 1"):
        started(torch.tensor(labels)[:, None, None])


@pytest.fixture(scope="module")
def camps():
    """One careful source against a poor one and its copy. The votes alone cannot say which side is right."""
    rng = np.random.default_rng(0)
    truth = (rng.random((400, 6)) < 0.3) * 1.0
    labels = Scenario((Source(0.02, 0.02), Source(0.4, 0.3), Source(0.02, 0.02, reads=2))).draw(truth, rng)
    return started(labels), torch.tensor(labels).float(), torch.tensor(truth).float()


@pytest.mark.parametrize("evidence", ["images", "annotations", "images that show the copied errors", "nothing"])
def test_the_images_or_the_annotations_decide_between_camps(camps, evidence):
    loss, labels, truth = copy.deepcopy(camps)
    right = labels[:, 1] if "copied" in evidence else truth
    logits = right - 0.5 if "images" in evidence else torch.zeros_like(truth)
    annotations = truth.where(torch.arange(400)[:, None] < 58 * (evidence == "annotations"), math.nan)
    for _ in range(2):
        loss(logits, labels, annotations=annotations)
    targets, _ = taught(loss, labels)
    ours, of_the_mean = (np.corrcoef(each.flatten(), right.flatten())[0, 1] for each in (targets, labels.mean(1)))
    assert loss.referee.is_decided() == (evidence != "nothing")
    assert ours > (of_the_mean if evidence == "nothing" else 0.9)


@pytest.mark.parametrize(
    ("given", "used"),
    [
        ({}, ("consensus", "none", 0)),
        ({"penalty": "trace"}, ("per-source", "trace", 0.01)),
        ({"lam": 0.1}, ("per-source", "trace", 0.1)),
        ({"penalty": "none"}, ("joint", "none", 0)),
        ({"likelihood": "joint"}, ("joint", "trace", 0.01)),
        ({"likelihood": "consensus", "penalty": "hsic"}, ("consensus", "hsic", 0.01)),
    ],
)
def test_what_the_settings_mean(given, used):
    settings = ConfusionSettings(**given)
    assert (settings.used_likelihood, settings.used_penalty, settings.weight) == used


@pytest.mark.parametrize("joint", [False, True])
def test_the_toys_written_gradients_are_torchs(joint):
    rng = np.random.default_rng(0)
    labels, p = rng.random((2, 50)) < 0.4, rng.uniform(0.1, 0.9, 1 if joint else 50)
    by_p, by_rate = (JointLoss if joint else SourceLoss)(labels).gradients(p, RATES)
    loss = loss_with(ConfusionSettings("none" if joint else "trace", lam=0, column_dominant=False))
    logits = torch.tensor(p).logit().requires_grad_()
    sources = 1 if joint else 2  # the per-source loss is a mean over them, and the toy's a sum
    (sources * loss(logits.expand(50)[:, None], torch.tensor(labels.T[..., None])).mean()).backward()
    assert logits.grad.numpy() == pytest.approx(by_p * p * (1 - p), abs=1e-6)
    assert loss.confusion.logits.grad.squeeze().numpy() == pytest.approx(by_rate * RATES * (1 - RATES), abs=1e-6)


@pytest.mark.parametrize("settings", EVERY_LIKELIHOOD)
def test_silence_teaches_nothing(settings):
    loss, logits = loss_with(settings), torch.zeros(2, 1, requires_grad=True)
    spoken = torch.tensor([[[1.0], [0]], [[0], [0]]])
    loss(logits, torch.tensor([[[1], [math.nan]], [[1], [0]]]), spoken=spoken).sum().backward()
    assert logits.grad[0] < 0 == logits.grad[1]
    assert loss.confusion.logits.grad[0].squeeze().ne(0).tolist() == [[True, False], [True, False]]


@pytest.mark.parametrize("settings", EVERY_LIKELIHOOD)
def test_an_anchor_overrules_the_sources_and_teaches_their_rates(settings):
    loss, logits = loss_with(settings), torch.zeros(1, 1, requires_grad=True)
    loss(logits, torch.ones(1, 2, 1), annotations=torch.zeros(1, 1)).sum().backward()
    assert logits.grad.item() == pytest.approx(0.5)
    assert (loss.confusion.logits.grad[:, 0] < 0).all()  # so that the false-positive rates rise


@pytest.mark.parametrize("settings", EVERY_LIKELIHOOD)
def test_a_nan_label_is_silence_and_never_a_no(settings):
    loss, logits, labels = loss_with(settings), torch.zeros(1, 1), torch.tensor([[[1.0], [math.nan]]])
    masked = loss(logits, labels.nan_to_num(), spoken=torch.tensor([[[1.0], [0]]]))
    assert loss(logits, labels) == loss(logits, labels, spoken=torch.ones(1, 2, 1)) == masked


@pytest.mark.parametrize(
    ("name", "shape"),
    [("labels", (3, 1, 1)), ("labels", (3, 1)), ("spoken", (1, 2, 1)), ("weights", (3, 1)), ("annotations", (3,))],
)
def test_a_shape_that_would_broadcast_is_refused(name, shape):
    with pytest.raises(LabError, match=f"'{name}' has the shape"):
        ConfusionLoss(2, 1)(torch.zeros(3, 1), **{"labels": torch.ones(3, 2, 1), name: torch.ones(shape)})


def test_a_small_simulation_by_name():
    found = simulate("decent", methods="auto", seeds=[0], studies=50)
    assert {name: list(own) for name, own in found.items()} == {"decent": ["auto"]}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: simulate(["unequl"]), "Did you mean 'unequal'"),
        (lambda: simulate(methods=[]), "nothing to simulate"),
        (lambda: simulate(seeds=[-1]), "seed is -1"),
        (lambda: Scenario([Source(0, 0)], report=Source(0, 0, reads=1)), "reads the truth"),
    ],
)
def test_impossible_simulations(call, message):
    with pytest.raises(KneekitError, match=message):
        call()


def test_the_matrices_stand_still_during_the_warm_up():
    loss = loss_with(ConfusionSettings(warmup=0.2))
    loss(torch.zeros(1, 1, requires_grad=True), torch.ones(1, 2, 1), progress=0.1).backward()
    assert loss.confusion.logits.grad is None


@pytest.mark.parametrize("settings", EVERY_LIKELIHOOD)
@pytest.mark.parametrize("features", [None, 4])
def test_a_step_never_reads_a_value_on_the_host(settings, features):
    """Meta tensors have no values, so .item(), a mask as an index or a branch on data would raise."""
    with torch.device("meta"):
        loss, logits = (
            ConfusionLoss(2, 12, settings=settings, features=features),
            torch.zeros(3, 12, requires_grad=True),
        )
        extras = {"annotations": torch.zeros(3, 12), "features": torch.zeros(3, 12, 4)}
        loss(logits, torch.ones(3, 2, 12), **extras).sum().backward()
    assert logits.grad.shape == (3, 12)


@pytest.mark.parametrize("penalty", [None, "trace", "none"])
def test_it_is_float32_and_finite_under_autocast_at_the_extremes(penalty):
    loss = loss_with(ConfusionSettings(penalty, column_dominant=False), np.array([[0.0, 1.0], [0.0, 1.0]]))
    logits = torch.tensor([[-200.0], [200.0]], dtype=torch.bfloat16, requires_grad=True)
    with torch.autocast("cpu", torch.bfloat16):
        values = loss(logits, torch.tensor([[[1], [0]], [[0], [1]]]))
    values.sum().backward()
    assert values.dtype == torch.float32
    assert values.isfinite().all() and logits.grad.isfinite().all()


def test_the_joint_likelihood_recovers_planted_rates():
    planted = [(0.05, 0.3), (0.3, 0.05), (0.15, 0.15)]
    features, labels, truth = world(Scenario(tuple(Source(*rates, silence=0.1) for rates in planted)))
    model = LinearClassifier(ConfusionSettings("none")).fit(features, labels, np.nan * truth)
    assert model.loss_.rates.mean(1).numpy() == pytest.approx(np.array(planted), abs=0.03)
    assert model.loss_.failures() == [None, None]


def test_matrices_predicted_from_the_input_follow_it():
    torch.manual_seed(0)
    hard = torch.arange(2000) % 2 == 0
    labels = (torch.rand(2000) < torch.where(hard, 0.4, 0.05)).float()[:, None, None]
    loss, features = ConfusionLoss(1, 1, settings=ConfusionSettings("none"), features=1), 2.0 * hard[:, None] - 1
    optimiser, zeros = torch.optim.Adam(loss.parameters(), 0.1), torch.zeros(2000, 1)
    for _ in range(150):
        optimiser.zero_grad()
        loss(zeros, labels, annotations=zeros, features=features).mean().backward()
        optimiser.step()
    assert loss.confusion(features).rates()[0, 0, :2].flatten().tolist() == pytest.approx([0.4, 0.05], abs=0.03)
    assert loss.rates[0, 0, 0].item() == pytest.approx(labels.mean().item(), abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("dominant", [True, False])
def test_only_an_unconstrained_run_can_swap_and_it_says_so(dominant):
    features, labels, truth = world(SCENARIOS["unequal"], 1000)
    model = LinearClassifier(ConfusionSettings(lam=0.55, column_dominant=dominant), 200)
    model.fit(features, labels, np.nan * truth)
    inverted = (model.weights_.diagonal() < 0).tolist()
    assert inverted == [each == "swapped" for each in model.loss_.failures()] == [not dominant] * 2


@pytest.mark.slow
def test_the_default_beats_the_mean_and_bears_shared_errors():
    methods = ["mean", "dawid-skene", "confusion"]
    for found in simulate(["unequal", "shared-errors"], methods=methods, seeds=[0], studies=800, annotated=0).values():
        assert found["confusion"].mean >= max(found["mean"].mean + 0.015, found["dawid-skene"].mean - 0.005)


@pytest.mark.parametrize(
    "settings", [{"penalty": "none", "lam": 1}, {"lam": -1}, {"warmup": 1}, {"penalty": "l2"}, {"likelihood": "each"}]
)
def test_impossible_settings(settings):
    with pytest.raises(KneekitError):
        ConfusionSettings(**settings)


def test_written_sources_have_their_rates_and_spare_other_files(table, tmp_path):
    truth = np.random.default_rng(0).random((1000, 11)) < 0.4
    path, scenario = table("truth.csv", truth), Scenario((Source(0.3, 0.1, silence=0.2), Source(0, 0, reads=1)))
    first, second = write_sources(path, tmp_path / "out", scenario=scenario)
    assert (first.fpr, first.fnr, first.silence) == pytest.approx((0.3, 0.1, 0.2), abs=0.02)
    scores = read_labels(first.path).scores
    assert np.nanmean(scores.to_numpy()[:, :11][~truth]) == pytest.approx(first.fpr)
    assert scores.equals(read_labels(second.path).scores) and scores.Fracture.isna().all()
    assert write_sources(path, tmp_path / "out", scenario=scenario) == [first, second]
    with pytest.raises(KneekitError, match="would pass for one of this run's"):
        write_sources(path, tmp_path / "out", scenario=Scenario(scenario.sources[:1]))
    table("out/source-2.csv", [1, 0])
    with pytest.raises(KneekitError, match="would be lost"):
        write_sources(path, tmp_path / "out", scenario=scenario)
