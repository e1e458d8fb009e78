"""Digests of the user's own code and objects, so that a change in either trains a new member."""

import inspect
import logging
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import partial
from pathlib import PurePath
from types import CodeType, FunctionType, ModuleType

import numpy as np
import pandas as pd
import torch
import xxhash
from torch import Tensor, nn

_LIBRARIES = ("builtins", "torch", "kneekit", "lab")  # their code is told by their versions, and changes with each
_MODULE_BOOKKEEPING = frozenset(vars(nn.Module()))
_CONSTANTS = (str, int, float, tuple, Tensor, np.ndarray)
_MAX_DEPTH = 12  # of attributes within attributes; it also ends a cycle


def digest_of(thing: object) -> str:
    """Of an object's attributes, tensors and code, or of a class's code. It is the same in every process."""
    digest = xxhash.xxh3_64()
    for piece in _pieces(thing, _MAX_DEPTH):
        digest.update(piece.encode(errors="backslashreplace") if isinstance(piece, str) else piece)
        digest.update(b"\0")
    return digest.hexdigest()


def _pieces(thing: object, depth: int) -> Iterator[str | bytes]:
    if thing is None or isinstance(thing, str | bytes | int | float | Enum | PurePath | np.generic | torch.dtype):
        yield repr(thing)
    elif isinstance(thing, Tensor):
        yield f"{thing.dtype}{tuple(thing.shape)}"
        yield thing.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().tobytes()
    elif isinstance(thing, np.ndarray | pd.Series | pd.DataFrame):
        yield repr(np.asarray(thing).tolist())
    elif isinstance(thing, set | frozenset):
        yield from sorted(map(digest_of, thing))
    elif depth:
        yield type(thing).__qualname__
        for inner in _contents(thing):
            yield from _pieces(inner, depth - 1)


def _contents(thing: object) -> list[object]:
    if isinstance(thing, Mapping):
        return [item for pair in thing.items() for item in pair]
    if isinstance(thing, list | tuple):
        return list(thing)
    if isinstance(thing, CodeType):
        return [thing.co_code, thing.co_consts, thing.co_names]
    if isinstance(thing, FunctionType):
        return _of_function(thing)
    if isinstance(thing, partial):
        return [thing.func, thing.args, thing.keywords]
    if isinstance(thing, type):
        own = [vars(cls) for cls in thing.__mro__ if not _is_a_librarys(cls)]
        return [thing.__qualname__, *({k: v for k, v in each.items() if _is_defined(k, v)} for each in own)]
    if isinstance(thing, ModuleType) or inspect.isroutine(thing):
        return [getattr(thing, "__name__", "")]
    if is_dataclass(thing):
        return [{field.name: getattr(thing, field.name) for field in fields(thing)}]
    if isinstance(thing, nn.Module):
        return [dict(thing.named_parameters()), dict(thing.named_buffers()), *map(_of_object, thing.modules())]
    return [] if isinstance(thing, logging.Logger) else _of_object(thing)


def _of_object(thing: object) -> list[object]:
    attributes = getattr(thing, "__dict__", {})
    return [type(thing), {name: value for name, value in attributes.items() if name not in _MODULE_BOOKKEEPING}]


def _of_function(function: FunctionType) -> list[object]:
    """Its code, and the constants and the code of its own module that it names. A list may only be its log."""
    if _is_a_librarys(function):
        return [function.__qualname__]
    around = inspect.getclosurevars(function)
    read = {**around.globals, **around.nonlocals}
    constants = {name: read[name] for name in sorted(read) if _is_fixed(read[name], function.__module__)}
    return [function.__code__, function.__defaults__, function.__kwdefaults__, constants]


def _is_fixed(value: object, module: str) -> bool:
    return isinstance(value, _CONSTANTS) or (isinstance(value, type | FunctionType) and value.__module__ == module)


def _is_defined(name: str, value: object) -> bool:
    """Whether a class's attribute is the author's, and not one that Python adds, such as its first line's number."""
    return isinstance(value, FunctionType) or not (name.startswith("__") or isinstance(value, list))


def _is_a_librarys(defined: type | FunctionType) -> bool:
    return (defined.__module__ or "").partition(".")[0] in _LIBRARIES
