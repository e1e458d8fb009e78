"""The trial before training: each slip in a part gets its own message, and no sound part is refused."""

import pytest
import torch
from torch import nn

import kneekit
from kneekit.errors import ModelError
from kneekit.models import registry
from kneekit.models.preflight import check_model
from tests.models.heads import register_pool
from tests.support import MICRO

MASK = ".masked_fill(~bag.present[:, None], -torch.inf)"
READOUT = "nn.Parameter(torch.randn(spec.hidden) / spec.hidden)"
NO_SOFTMAX, UNMASKED = r"Output\.attention that is not weights.*softmax\(-1\)", "padded row. Mask before the softmax"
SLIPS = {
    "raw scores": ({"logits, attention,": "logits, scores,"}, NO_SOFTMAX),
    "softmax over findings": ({"softmax(-1)": "softmax(1)"}, NO_SOFTMAX),
    "inverted mask": ({"~bag": "bag"}, "mask hides the real windows"),
    "unmasked attention": ({"logits, attention,": "logits, scores.softmax(-1),"}, UNMASKED),
    "masked afterwards": ({f"{MASK}.softmax(-1)": ".softmax(-1) * bag.present[:, None]"}, UNMASKED),
    "mean over padding": ({"= attention @ tokens": "= attention @ tokens + tokens.mean(1, True)"}, "rest of its batch"),
    "sigmoid": ({"Output(logits": "Output(logits.sigmoid()"}, "before any sigmoid"),
    "pooled sigmoids": ({"Output(logits": "Output((attention * scores.sigmoid()).sum(-1)"}, "before any sigmoid"),
    "dropout": ({"context @": "nn.functional.dropout(context, 0.1) @"}, "training=self.training"),
    "no parameter": ({READOUT: "torch.randn(spec.hidden)"}, r"not saved with its weights \(self\.readout\)"),
    "no parameter before zeros": (
        {
            READOUT: "nn.Parameter(torch.zeros(spec.hidden)); self.mix = torch.randn(1)",
            "@ tokens": "@ tokens * self.mix",
        },
        r"\(self\.mix\)",
    ),
    "list of layers": (
        {"nn.Linear(spec.hidden, spec.findings)": "[nn.Linear(spec.hidden, spec.findings)]", "score(": "score[0]("},
        "ModuleList",
    ),
    "not finite": ({"+ self.bias": "/ self.bias"}, "NaN or infinite logits"),
    "logits": ({"Output(logits": "Output(logits.T"}, r"Output\.logits with the shape \(\d+, \d\).*\(rows, findings\)"),
    "attention": ({"logits, attention,": "logits, attention.mT,"}, r"Output\.attention with the shape"),
    "context": ({", context)": ", None)"}, r"Output\.context as NoneType"),
    "tuple": ({"return Output": "return "}, "returns a tuple"),
    "error in forward": ({"bag.padded(features)": "bag.padded(features.T)"}, r"trial batch \(.*, at pool\.py:14\)"),
    "error in __init__": ({"nn.LayerNorm": "nn.Layernorm"}, r"cannot be built \(AttributeError.*, at pool\.py:8\)"),
}
SOUND = {
    "as it is": {},
    "logits that start between 0 and 1": {READOUT: "nn.Parameter(torch.zeros(spec.hidden))", "+ self": "+ 0.5 + self"},
    "logits that wait to be solved": {"Output(logits": "Output(0 * logits"},
    "log-odds of pooled sigmoids": {"Output(logits": "Output((attention * scores.sigmoid()).sum(-1).logit(1e-6)"},
    "a finite mask": {"-torch.inf": "-1e4"},
    "a fixed random tensor": {READOUT: "torch.randn(spec.hidden, generator=torch.Generator().manual_seed(1))"},
    "an unused random number": {"context @": "(context + torch.rand(1) * self.training) @"},
    "roots of features": {"padded(features)": "padded(features.sqrt_())"},
    "a lazy layer": {"nn.Linear(spec.hidden, spec.findings)": "nn.LazyLinear(spec.findings)"},
}


@pytest.fixture(autouse=True)
def empty_registry(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})


def check(setting, findings):
    check_model(kneekit.load_recipe("tiny", [*MICRO, setting]), list("ABCD"[:findings]))


@pytest.mark.parametrize("slip", SLIPS)
def test_a_slip_in_a_head_is_named(slip):
    edits, said = SLIPS[slip]
    register_pool(edits)
    for findings in (1, 2, 3):
        with pytest.raises(ModelError, match=said):
            check("model.head=pool", findings)


@pytest.mark.parametrize("kind", SOUND)
def test_a_sound_head_passes_and_the_random_numbers_stay(kind):
    register_pool(SOUND[kind])
    before = torch.get_rng_state()
    for findings in (1, 4):
        check("model.head=pool", findings)
    assert torch.equal(torch.get_rng_state(), before)


def test_a_wrong_shape_is_shown_beside_the_right_one():
    register_pool({"logits, attention,": "logits, attention.mT,"})
    with pytest.raises(ModelError, match=r"\(3, 2, 4\) .* \(rows, findings, width\), which here is \(3, 4, 2\)"):
        check("model.head=pool", 4)


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda encoder, features: features * encoder.loose, r"not saved with its weights \(self\.loose\)"),
        (lambda encoder, features: nn.functional.dropout(features), "two answers to the same batch"),
        (lambda encoder, features: features[9], r"IndexError.*test_trial\.py:\d+"),
    ],
)
def test_the_same_slips_in_an_encoder_are_named(spoil, said):
    class Mine(kneekit.Encoder):
        def __init__(self, spec):
            super().__init__(spec, nn.Conv2d(spec.channels, 16, 1), 16)
            self.loose = torch.randn(16)

        def encode(self, normalised):
            return spoil(self, self.backbone(normalised).mean((2, 3)))

    kneekit.register_encoder("mine", Mine)
    with pytest.raises(ModelError, match=said):
        check("model.encoder=mine", 1)
