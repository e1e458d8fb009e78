import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from kneekit.errors import ModelError
from kneekit.models.bag import make_bag
from kneekit.models.devices import compute_dtype, find_devices
from kneekit.models.network import KneeModel
from kneekit.models.parts import sampler_for
from kneekit.models.prediction import PASS_SIZES, PIXELS_A_PASS, predict_studies
from kneekit.models.preflight import check_model
from kneekit.models.registry import part_names
from kneekit.models.sampling import Window, window_starts
from kneekit.recipe import PredictSettings, load_recipe
from tests.models.heads import stir
from tests.support import MICRO


def recipe_with(*overrides):
    return load_recipe("tiny", [*MICRO, *overrides])


def training_row(pixels, recipe, rng):
    return sampler_for(recipe).for_training(pixels, rng)


def study(seed, **depths):
    rng = np.random.default_rng(seed)
    return {slot: rng.integers(0, 256, (depth, 32, 32), np.uint8) for slot, depth in depths.items()}


@pytest.mark.parametrize(
    ("depth", "groups", "starts"),
    [
        (12, "middle", [4]),
        (12, "disjoint", [0, 3, 6, 9]),
        (11, "disjoint", [1, 4, 7]),
        (5, "sliding", [0, 1, 2]),
        (2, "sliding", [0]),
    ],
)
def test_slice_groups(depth, groups, starts):
    assert window_starts(depth, 3, groups) == starts


def test_a_window_is_adjacent_slices_and_a_short_stack_repeats_its_last():
    volume = np.arange(6, dtype=np.uint8).reshape(6, 1, 1)
    bag = make_bag([[Window(0, volume, 2, 3)], [Window(1, volume[:2], 0, 3), Window(4, volume, 3, 3)]])
    assert bag.images.flatten(1).tolist() == [[2, 3, 4], [0, 1, 1], [3, 4, 5]]
    assert (bag.present.tolist(), bag.slot[1].tolist()) == ([[True, False], [True, True]], [1, 4])


@pytest.mark.parametrize("head", part_names("head"))
def test_absent_slots_are_not_encoded_and_a_batch_changes_no_answer(head):
    torch.manual_seed(0)
    model, seen = KneeModel(recipe_with(f"model.head={head}", "predict.groups=sliding")), []
    check_model(model.recipe, model.findings)
    stir(model.head)
    model.encoder.register_forward_pre_hook(lambda module, inputs: seen.append(len(inputs[0])))
    small, large = study(0, COR_T1=5), study(1, SAG_FLUID_FS=5, AX_FLUID_FS=5, SAG_T1=5)
    (alone,), together = predict_studies(model, [small]), predict_studies(model, [large, small])
    assert seen == [3, 12]
    np.testing.assert_allclose(together[1].probabilities, alone.probabilities, atol=1e-6)
    np.testing.assert_allclose([reading.attention.sum(1) for reading in together], 1, atol=1e-5)
    assert alone.windows == [("COR_T1", 1), ("COR_T1", 2), ("COR_T1", 3)]


def test_padding_a_pass_to_one_of_few_sizes_changes_no_answer(monkeypatch):
    model, pixels, seen = KneeModel(recipe_with("predict.groups=sliding")), study(0, SAG_T1=13), []
    (whole,) = predict_studies(model, [pixels])
    monkeypatch.setitem(PIXELS_A_PASS, "cpu", 8 * 32**2)
    monkeypatch.setitem(PASS_SIZES, "cpu", 2)
    model.encoder.register_forward_pre_hook(lambda module, inputs: seen.append(len(inputs[0])))
    np.testing.assert_allclose(predict_studies(model, [pixels])[0].probabilities, whole.probabilities, atol=1e-6)
    assert seen == [8, 4]


def test_logits_and_probabilities_are_averaged_as_asked():
    model, pixels = KneeModel(recipe_with()).eval(), study(0, SAG_T1=6)
    with torch.no_grad():
        model.head.readout *= 300
        logits = model(make_bag(model.sampler.for_prediction(pixels, "disjoint"))).logits.double()
    for average, expected in {"logits": logits.mean(0).sigmoid(), "probabilities": logits.sigmoid().mean(0)}.items():
        (reading,) = predict_studies(model, [pixels], PredictSettings(groups="disjoint", average=average))
        np.testing.assert_allclose(reading.probabilities, expected, rtol=1e-4)


def test_a_study_that_overflows_in_half_precision_is_redone_in_fp32():
    model, pixels = KneeModel(recipe_with()), study(0, SAG_T1=5)
    with torch.no_grad():
        model.encoder.backbone.blocks[0][0].weight *= 1e6
    (full,), (half,) = predict_studies(model, [pixels]), predict_studies(model, [pixels], dtype=torch.float16)
    assert (
        half.redone_in_fp32
        and np.array_equal(half.probabilities, full.probabilities)
        and np.isfinite(full.probabilities).all()
    )


def test_training_draws_one_group_or_a_sample_of_all_windows():
    pixels, rng = study(0, SAG_T1=12, COR_T1=12), np.random.default_rng(0)
    rows = [training_row(pixels, recipe_with(), rng) for _ in range(100)]
    assert {tuple(window.start for window in row) for row in rows} == {(start, start) for start in range(10)}
    rows = [training_row(pixels, recipe_with("model.head=windows", "train.windows=6"), rng) for _ in range(50)]
    assert {len({(window.slot, window.start) for window in row}) for row in rows} == {6}
    assert len({(window.slot, window.start) for row in rows for window in row}) == 20
    sampler = sampler_for(recipe_with("augment.series_dropout=0.8"))
    assert {len(sampler.for_training(pixels, rng)) for _ in range(200)} == {1, 2}


def test_only_the_last_blocks_learn():
    encoder = KneeModel(recipe_with("model.encoder=facebook/dinov2-small", "image.size=28")).encoder
    encoder.train_only_last(2)
    learning = {
        name.split(".")[1:3][name.startswith("backbone.blocks")]
        for name, p in encoder.named_parameters()
        if p.requires_grad
    }
    assert learning == {"10", "11", "norm"}


def test_frozen_blocks_keep_their_batch_statistics():
    encoder = KneeModel(recipe_with()).encoder
    encoder.train_only_last(1)
    assert [block[1].training for block in encoder.train().backbone.blocks] == [False, False, False, True]


def test_a_timm_encoder_takes_a_local_weights_file_and_any_window(tmp_path):
    import timm

    weights = timm.create_model("test_resnet").state_dict()
    save_file(weights, tmp_path / "w.safetensors")
    recipe = recipe_with(
        "model.encoder=timm/test_resnet", f"model.weights={tmp_path / 'w.safetensors'}", "model.window=5"
    )
    model = KneeModel(recipe, pretrained=True)
    assert torch.equal(model.encoder.backbone.layer1[0].conv1.weight, weights["layer1.0.conv1.weight"])
    assert np.isfinite(predict_studies(model, [study(0, SAG_T1=5)])[0].probabilities).all()


@pytest.mark.parametrize(
    ("overrides", "said"),
    [
        (["model.encoder=resnet81"], "Did you mean 'resnet"),
        (["model.encoder=hf-hub:someone/something"], "is not a timm model"),
        (["model.encoder=local-dir:/somewhere"], "is not a timm model"),
        (["model.encoder=test_resnet", "model.weights=/no/such.safetensors"], "names no file"),
        (["model.encoder=test_resnet", f"model.weights={__file__}"], "is not a safetensors file"),
        (
            ["model.encoder=test_vit", "image.size=40", "model.pretrained=false"],
            "Set image.size to a multiple, such as 32",
        ),
    ],
)
def test_an_encoder_that_cannot_be_had_is_explained(overrides, said):
    with pytest.raises(ModelError, match=said):
        check_model(recipe_with(*overrides), ["ACL"])
        KneeModel(recipe_with(*overrides), pretrained=True)


@pytest.mark.parametrize(("capability", "dtype"), [((7, 5), torch.float16), ((8, 0), torch.bfloat16)])
def test_bf16_is_used_only_where_it_is_native(monkeypatch, capability, dtype):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    assert (compute_dtype(torch.device("cuda")), compute_dtype(torch.device("cpu"))) == (dtype, torch.float32)


def test_every_gpu_is_used_and_a_missing_one_is_never_replaced_in_silence(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda gpu: (8, 0))
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_80"])
    assert [list(map(str, find_devices(name))) for name in ("auto", "cuda:1", "cpu")] == [
        ["cuda:0", "cuda:1"],
        ["cuda:1"],
        ["cpu"],
    ]
    with pytest.raises(ModelError, match="torch sees 2 GPUs"):
        find_devices("cuda:2")
