"""The little of torch that ``kneekit bench`` needs to time the usual way of caching."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import NDArray


def torch_resize(volume: NDArray[np.float32], size: int) -> NDArray[np.float32]:
    """``(slices, rows, columns)`` to ``(slices, size, size)``, bilinear."""
    return torch.nn.functional.interpolate(torch.from_numpy(volume)[None], size=size, mode="bilinear")[0].numpy()


@contextmanager
def one_torch_thread() -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
