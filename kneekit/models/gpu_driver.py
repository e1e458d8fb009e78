"""What can be known of the devices without importing torch, which takes seconds."""

import ctypes
import re
import sys
from pathlib import Path

from kneekit.errors import ModelError

_NVIDIA_DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_AMD_DRIVER = Path("/dev/kfd")


def gpus_asked_for(name: str) -> slice:
    """The part of the machine's list of GPUs that ``--device`` names."""
    match = re.fullmatch(r"auto|cpu|cuda(?::(\d+))?", name)
    if not match:
        raise ModelError(f"--device {name}: is not a device. Give auto, cpu, cuda or cuda:N.")
    if match[1] is not None:
        return slice(int(match[1]), int(match[1]) + 1)
    return slice(0 if name == "cpu" else None)


def may_have_gpu() -> bool:
    """False only if torch would find no GPU either. NVIDIA's driver honours ``CUDA_VISIBLE_DEVICES``."""
    if torch := sys.modules.get("torch"):  # asking it costs nothing once it is imported
        return bool(torch.cuda.device_count())
    if _AMD_DRIVER.exists():
        return True
    try:
        driver = ctypes.CDLL(_NVIDIA_DRIVER)
    except OSError:
        return False
    count = ctypes.c_int(0)
    return driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value > 0
