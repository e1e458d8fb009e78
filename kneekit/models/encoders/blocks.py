"""An encoder's blocks, found from its structure and from the order in which it runs. No architecture is named here."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

if TYPE_CHECKING:
    from kneekit.models.encoders import Encoder

_LISTS = (nn.Sequential, nn.ModuleList, nn.ModuleDict)


def running_statistics(module: nn.Module) -> list[Tensor]:
    """The buffers of a layer that keeps statistics of its batches, whatever its class. Empty for any other module."""
    buffers = dict(module.named_buffers(recurse=False))
    return list(buffers.values()) if "running_var" in buffers else []


def has_seen_batches(module: nn.Module) -> bool:
    """Whether a layer keeps statistics of its batches, and those are no longer the ones that it was made with."""
    return bool(running_statistics(module)) and bool((module.get_buffer("running_var") != 1).any())


def find_blocks(backbone: nn.Module) -> list[nn.Module]:
    """A block is an item of a list that has two or more layers with weights, and is not mostly a list of blocks.

    Where there are none, as in Inception, the smallest modules with two such layers are the blocks. If no kind
    of them occurs twice, as in VGG, the backbone has no blocks.
    """
    blocks = list(_blocks_in(backbone)) or [block for child in backbone.children() for block in _smallest_in(child)]
    is_repeated = len(set(map(type, blocks))) < len(blocks)
    return blocks if is_repeated else []


def _smallest_in(module: nn.Module) -> list[nn.Module]:
    inner = [block for child in module.children() for block in _smallest_in(child)]
    return [module] if _layers(module) >= 2 and not _is_made_of(module, inner) else inner


def _is_made_of(module: nn.Module, blocks: list[nn.Module]) -> bool:
    return len(blocks) > 1 or 2 * sum(map(_size, blocks)) > _size(module)


def _blocks_in(module: nn.Module) -> Iterator[nn.Module]:
    for child in module.children():
        inner = list(_blocks_in(child))
        is_item = _is_list(module) and not _is_list(child) and _layers(child) >= 2
        yield from [child] if is_item and not _is_made_of(child, inner) else inner


def _is_list(module: nn.Module) -> bool:
    """Some stages, such as RegNet's, hold their blocks as numbered attributes."""
    items = list(module.children())
    is_uniform = len(items) > 1 and all(type(item) is type(items[0]) and _layers(item) >= 2 for item in items)
    is_numbered = all(name[-1].isdigit() for name, _ in module.named_children())
    return isinstance(module, _LISTS) or (is_uniform and is_numbered)


def _layers(module: nn.Module) -> int:
    return sum(parameter.ndim > 1 for parameter in module.parameters())


def _size(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


def tensors_by_block(encoder: "Encoder", run: Callable[[], object]) -> list[list[Tensor]]:
    """Parameters and statistics in the order of their use: the stem's, and then each block's.

    What lies between two blocks, such as a downsampling layer, goes with the later, and what follows the last block
    goes with that. In a backbone without blocks, each layer with weights is one.
    """
    statistics = [tensor for module in encoder.modules() for tensor in running_statistics(module)]
    with _FirstUses({*encoder.parameters(), *statistics}) as uses:
        run()
    blocks = find_blocks(encoder.backbone)
    owners = {tensor: block for block in reversed(blocks) for tensor in (*block.parameters(), *block.buffers())}
    groups: list[list[Tensor]] = [[]]
    seen: set[nn.Module] = set()
    waiting: list[Tensor] = []
    for tensor in uses.order:
        block = owners.get(tensor)
        if blocks and block is None:
            (waiting if seen else groups[0]).append(tensor)
            continue
        if block is None:  # there are no blocks, so a layer's weight starts a group, and its bias joins that
            if tensor.ndim > 1:
                groups.append([])
        elif block not in seen:
            seen.add(block)
            groups.append([])
        groups[-1] += [*waiting, tensor]
        waiting = []
    groups[-1] += waiting
    return [group for group in groups if group]


class _FirstUses(TorchFunctionMode):
    """Notes the order in which the given tensors first take part in a computation."""

    def __init__(self, tensors: set[Tensor]) -> None:
        super().__init__()
        self.tensors = tensors
        self.order: dict[Tensor, None] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if any(isinstance(leaf, Tensor) for leaf in tree_leaves(result)):  # asking for a shape is no use
            given = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
            self.order |= dict.fromkeys(tensor for tensor in given if tensor in self.tensors)
        return result
