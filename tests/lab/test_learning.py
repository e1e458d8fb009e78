import math

import numpy as np
import pytest
import torch

from kneekit.errors import KneekitError
from kneekit.tables.label_files import read_labels
from lab import ConfusionLoss, ConfusionSettings, LabError, Scenario, Source, simulate, write_sources
from lab.explorer.free_logits import JointLoss, SourceLoss
from lab.learning.linear import LinearClassifier
from lab.simulation.sources import SCENARIOS
from lab.simulation.world import draw_features

EVERY_OBJECTIVE = [ConfusionSettings(), ConfusionSettings("hsic"), ConfusionSettings("none")]
RATES = np.array([[0.1, 0.3], [0.2, 0.05]])  # false-positive, then false-negative, of two sources


def loss_with(settings, rates=RATES):
    loss = ConfusionLoss(rates.shape[1], 1, settings=settings)
    loss.confusion.logits.data = torch.tensor(rates / loss.confusion.ceiling).logit().float()[:, None, :, None]
    return loss


def world(scenario, studies=3000):
    rng = np.random.default_rng(0)
    truth = (rng.random((studies, 12)) < 0.35) * 1.0
    return draw_features(truth, rng)[:, :2], scenario.draw(truth[:, :2], rng), truth[:, :2]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (ConfusionSettings(lam=0), -math.log(0.45 * 0.375)),
        (ConfusionSettings(lam=0.5), -math.log(0.45 * 0.375) + 0.5 * (1.7 + 1.65)),
        (ConfusionSettings("hsic", lam=0.5), -math.log(0.45 * 0.375) + 0.5 * (0.7**2 + 0.65**2)),
        (ConfusionSettings("none"), -math.log(0.5 * 0.1 * 0.7 + 0.5 * 0.8 * 0.05)),
    ],
)
def test_the_loss_of_a_yes_and_a_no_worked_out_on_paper(settings, expected):
    value = loss_with(settings)(torch.zeros(1, 1), torch.tensor([[[0.9], [0.5]]]))
    assert value.item() == pytest.approx(expected / 2)


@pytest.mark.parametrize("joint", [False, True])
def test_the_toys_written_gradients_are_torchs(joint):
    rng = np.random.default_rng(0)
    labels, p = rng.random((2, 50)) < 0.4, rng.uniform(0.1, 0.9, 1 if joint else 50)
    by_p, by_rate = (JointLoss if joint else SourceLoss)(labels).gradients(p, RATES)
    loss = loss_with(ConfusionSettings("none" if joint else "trace", lam=0, column_dominant=False))
    logits = torch.tensor(p).logit().requires_grad_()
    (2 * loss(logits.expand(50)[:, None], torch.tensor(labels.T[..., None])).mean()).backward()
    assert logits.grad.numpy() == pytest.approx(by_p * p * (1 - p), abs=1e-6)
    assert loss.confusion.logits.grad.squeeze().numpy() == pytest.approx(by_rate * RATES * (1 - RATES), abs=1e-6)


@pytest.mark.parametrize("settings", EVERY_OBJECTIVE)
def test_silence_teaches_nothing(settings):
    loss, logits = loss_with(settings), torch.zeros(2, 1, requires_grad=True)
    spoken = torch.tensor([[[1.0], [0]], [[0], [0]]])
    loss(logits, torch.tensor([[[1], [math.nan]], [[1], [0]]]), spoken=spoken).sum().backward()
    assert logits.grad[0] < 0 == logits.grad[1]
    assert loss.confusion.logits.grad.squeeze().ne(0).tolist() == [[True, False], [True, False]]


@pytest.mark.parametrize("settings", EVERY_OBJECTIVE)
def test_an_anchor_overrules_the_sources_and_teaches_their_rates(settings):
    loss, logits = loss_with(settings), torch.zeros(1, 1, requires_grad=True)
    loss(logits, torch.ones(1, 2, 1), annotations=torch.zeros(1, 1)).sum().backward()
    assert logits.grad.item() == pytest.approx(0.5)
    assert (loss.confusion.logits.grad[0] < 0).all()  # so that the false-positive rates rise


@pytest.mark.parametrize("settings", EVERY_OBJECTIVE)
def test_a_nan_label_is_silence_and_never_a_no(settings):
    loss, logits, labels = loss_with(settings), torch.zeros(1, 1), torch.tensor([[[1.0], [math.nan]]])
    masked = loss(logits, labels.nan_to_num(), spoken=torch.tensor([[[1.0], [0]]]))
    assert loss(logits, labels) == loss(logits, labels, spoken=torch.ones(1, 2, 1)) == masked


@pytest.mark.parametrize(
    ("name", "shape"), [("labels", (3, 1, 1)), ("labels", (3, 1)), ("spoken", (1, 2, 1)), ("annotations", (3,))]
)
def test_a_shape_that_would_broadcast_is_refused(name, shape):
    with pytest.raises(LabError, match=f"'{name}' has the shape"):
        ConfusionLoss(2, 1)(torch.zeros(3, 1), **{"labels": torch.ones(3, 2, 1), name: torch.ones(shape)})


def test_a_small_simulation_by_name():
    found = simulate("decent", methods="mean", seeds=[0], studies=50)
    assert {name: list(own) for name, own in found.items()} == {"decent": ["mean"]}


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


@pytest.mark.parametrize("settings", EVERY_OBJECTIVE)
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


@pytest.mark.parametrize("penalty", ["trace", "none"])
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
    assert loss.confusion(features)[0, :2].flatten().tolist() == pytest.approx([0.4, 0.05], abs=0.03)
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
def test_confusion_training_beats_the_mean_of_unequal_sources():
    found = simulate({"s": SCENARIOS["unequal"]}, methods=["mean", "confusion"], seeds=[0], studies=1500)["s"]
    assert found["confusion"].mean >= found["mean"].mean + 0.015


@pytest.mark.parametrize(
    "settings", [{"penalty": "none", "lam": 1}, {"lam": -1}, {"warmup": 1}, {"penalty": "l2"}, {"penalty": None}]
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
