"""Where a model runs, and in what precision."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from kneekit.errors import ModelError

_FIRST_NATIVE_BF16 = 8  # compute capability; a T4, at 7.5, claims bf16 but emulates it about 50 times slower


def find_devices(name: str = "auto") -> list[torch.device]:
    """``auto`` and ``cuda`` mean every visible GPU; ``auto`` falls back on the CPU, and nothing else does."""
    if not (match := re.fullmatch(r"auto|cpu|cuda(?::(\d+))?", name)):
        raise ModelError(f"--device {name}: is not a device. Give auto, cpu, cuda or cuda:N.")
    gpus = [] if name == "cpu" else [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
    chosen = gpus if match[1] is None else gpus[int(match[1]) : int(match[1]) + 1]
    if not chosen and name.startswith("cuda"):
        raise ModelError(f"--device {name}: torch sees {len(gpus)} GPUs. Check the driver, or pass --device cpu.")
    return chosen or [torch.device("cpu")]


def compute_dtype(device: torch.device, precision: str = "auto") -> torch.dtype:
    if device.type != "cuda" or precision == "fp32":
        return torch.float32
    native = torch.cuda.get_device_capability(device)[0] >= _FIRST_NATIVE_BF16
    if precision == "bf16" and not native:
        raise ModelError(f"{torch.cuda.get_device_name(device)} only emulates bf16. Set train.precision=auto.")
    return torch.bfloat16 if native and precision != "fp16" else torch.float16


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    return torch.autocast(device.type, dtype if dtype != torch.float32 else None, enabled=dtype != torch.float32)


@contextmanager
def true_fp32() -> Iterator[None]:
    """By default, recent GPUs round fp32 convolutions to ten bits."""
    before = torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32 = before
