"""Devices and their limits. GPUs are mocked, so these show kneekit's rules and not a driver's behaviour."""

from functools import partial

import numpy as np
import pytest
import torch

import kneekit
from kneekit.errors import ModelError, TrainingError
from kneekit.models.devices import device_notices, find_devices, true_fp32
from kneekit.models.encoders import Encoder
from kneekit.notices import Code
from kneekit.training.distributed import join_group
from tests.support import codes

P100, T4, RTX_4090 = (6, 0), (7, 5), (8, 9)


@pytest.fixture
def gpus(monkeypatch):
    def install(*capabilities, builds=("sm_75", "sm_80", "sm_86", "sm_100")):
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: list(builds))
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda gpu: capabilities[gpu.index])
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda gpu: "Tesla")

    return install


def test_a_gpu_that_torch_cannot_run_is_passed_over_aloud(gpus, cache_dir, package_dir):
    gpus(P100, T4, RTX_4090, (12, 0))
    assert list(map(str, find_devices())) == ["cuda:1", "cuda:2"]
    gpus((12, 0), builds=["sm_90", "compute_90"])
    assert list(map(str, find_devices())) == ["cuda:0"]
    gpus(P100)
    result = kneekit.predict(cache_dir, package_dir)
    assert result.devices == ["cpu"] and Code.GPU_SKIPPED in codes(result.tally.notices)
    with pytest.raises(ModelError, match=r"no code for the GPU Tesla \(sm_60\)"):
        find_devices("cuda")


def test_a_gpu_whose_driver_does_not_start_is_passed_over_too(gpus, monkeypatch):
    def too_old(gpu):
        raise RuntimeError("The NVIDIA driver on your system is too old")

    gpus(T4)
    monkeypatch.setattr(torch.cuda, "get_device_capability", too_old)
    assert (find_devices(), codes(device_notices("auto"))) == ([torch.device("cpu")], [Code.GPU_SKIPPED])


def test_running_out_of_memory_costs_at_most_the_study_that_cannot_fit(cache_dir, package_dir, monkeypatch):
    expected, encode = kneekit.predict(cache_dir, package_dir, device="cpu").table.scores, Encoder.forward
    cache = kneekit.open_cache(cache_dir)
    huge = expected.index[2]
    marker = torch.tensor(next(iter(cache[huge].pixels.values()))[2])

    def with_little_memory(self, images):
        if len(images) > 3 or (images[:, 1] == marker).flatten(1).all(1).any():
            raise torch.OutOfMemoryError("CUDA out of memory")
        return encode(self, images)

    monkeypatch.setattr(Encoder, "forward", with_little_memory)
    result = kneekit.predict(cache_dir, package_dir, device="cpu")
    assert result.table.failed == [huge] and codes(result.tally.notices).count(Code.OUT_OF_MEMORY) == 29
    np.testing.assert_allclose(result.table.scores.drop(huge), expected.drop(huge), atol=1e-6)


@pytest.mark.parametrize("setting", [torch.backends, torch.backends.cuda.matmul, torch.backends.cudnn.conv])
def test_the_callers_tf32_settings_work_and_are_left_as_they_were(setting, request, package_dir):
    def state():
        backends = torch.backends
        return [each.fp32_precision for each in (backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul)]

    request.addfinalizer(partial(setattr, setting, "fp32_precision", setting.fp32_precision))
    setting.fp32_precision = "tf32"
    before = state()
    assert kneekit.verify(package_dir).problems == []
    with true_fp32(torch.device("cuda")):
        assert "tf32" not in state()[:2]
    assert state() == before


@pytest.mark.parametrize(("size", "said"), [("2", "torchrun did not start this process"), ("two", "not a number")])
def test_world_size_without_torchrun_is_named(monkeypatch, size, said):
    monkeypatch.setenv("WORLD_SIZE", size)
    monkeypatch.delenv("RANK", raising=False)
    with pytest.raises(TrainingError, match=said), join_group("cpu"):
        pass
