"""Where a model runs, and in what precision."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from kneekit.errors import ModelError
from kneekit.models.gpu_driver import gpus_asked_for
from kneekit.notices import Code, Notice

_FIRST_NATIVE_BF16 = 8  # compute capability; a T4, at 7.5, claims bf16 but emulates it about 50 times slower


def find_devices(name: str = "auto") -> list[torch.device]:
    """``auto`` and ``cuda`` mean every GPU that torch can run on. Only ``auto`` falls back on the CPU."""
    asked = _gpus_named(name)
    usable = [gpu for gpu in asked if not _obstacle(gpu)]
    if not usable and name.startswith("cuda"):
        seen = f"torch sees {torch.cuda.device_count()} GPUs. Check the driver"
        problem = f"{_obstacle(asked[0])}. Install a torch that suits it" if asked else seen
        raise ModelError(f"--device {name}: {problem}, or pass --device cpu.")
    return usable or [torch.device("cpu")]


def device_notices(name: str) -> list[Notice]:
    """One for each GPU that :func:`find_devices` passes over."""
    instead = ", ".join(map(str, find_devices(name)))
    skipped = (gpu for gpu in _gpus_named(name) if _obstacle(gpu))
    return [Notice(Code.GPU_SKIPPED, f"{_obstacle(gpu)}, so the work runs on {instead}", str(gpu)) for gpu in skipped]


def _gpus_named(name: str) -> list[torch.device]:
    asked = gpus_asked_for(name)
    return [] if name == "cpu" else [torch.device("cuda", index) for index in range(torch.cuda.device_count())[asked]]


def _obstacle(gpu: torch.device) -> str:
    """Why torch cannot run on a GPU, or nothing if it can."""
    try:
        major, minor = torch.cuda.get_device_capability(gpu)
    except (RuntimeError, AssertionError):
        return f"torch {torch.__version__} cannot start the GPU, as when its driver is too old"
    # Code for sm_XY runs on later GPUs of the generation X, and code for compute_XY on any later GPU.
    builds = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    runs = [(int(x), int(y)) <= (major, minor) and (kind == "compute" or int(x) == major) for kind, x, y in builds]
    if any(runs) or not builds:  # a torch for AMD's GPUs lists no such builds
        return ""
    return f"torch {torch.__version__} has no code for the GPU {torch.cuda.get_device_name(gpu)} (sm_{major}{minor})"


def compute_dtype(device: torch.device, precision: str = "auto") -> torch.dtype:
    if device.type != "cuda" or precision == "fp32":
        return torch.float32
    native = torch.cuda.get_device_capability(device)[0] >= _FIRST_NATIVE_BF16
    if precision == "bf16" and not native:
        raise ModelError(f"{torch.cuda.get_device_name(device)} only emulates bf16. Set train.precision=auto.")
    return torch.bfloat16 if native and precision != "fp16" else torch.float16


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    return torch.autocast(device.type, dtype if dtype != torch.float32 else None, enabled=dtype != torch.float32)


class HostCopies:
    """Copies of some of a device's tensors, which arrive when the device has done all that it was asked before."""

    def __init__(self, tensors: Sequence[torch.Tensor]) -> None:
        self._copies = [tensor.to("cpu", non_blocking=True) for tensor in tensors]
        # `blocking` lets the waiting thread sleep. By default it would spin, on a core that the readers need.
        self._arrival = torch.cuda.Event(blocking=True) if tensors[0].is_cuda else None
        if self._arrival is not None:
            self._arrival.record(torch.cuda.current_stream(tensors[0].device))

    def have_arrived(self) -> bool:
        return self._arrival is None or bool(self._arrival.query())

    def arrays(self) -> list[NDArray[np.float32]]:
        """Waits for these copies only, and not for what the device has been given since."""
        if self._arrival is not None:
            self._arrival.synchronize()
        return [copy.numpy() for copy in self._copies]


@contextmanager
def true_fp32(device: torch.device) -> Iterator[None]:
    """By default, recent GPUs round fp32 convolutions to ten bits, and a caller can ask for more rounding anywhere.

    Only ``fp32_precision`` is used: torch's older ``allow_tf32`` raises an error once the caller has set that.
    """
    backends: Any = torch.backends
    on_gpu, on_cpu = (backends.cuda.matmul, backends.cudnn.conv), (backends.mkldnn.matmul, backends.mkldnn.conv)
    before = [(each, each.fp32_precision) for each in (on_gpu if device.type == "cuda" else on_cpu)]
    rounding = [(each, precision) for each, precision in before if precision not in ("none", "ieee")]
    for each, _ in rounding:
        each.fp32_precision = "ieee"
    try:
        yield
    finally:
        for each, precision in rounding:
            each.fp32_precision = "none"  # which follows the wider setting, as it may have done before
            if each.fp32_precision != precision:
                each.fp32_precision = precision
