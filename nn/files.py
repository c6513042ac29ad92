"""Weights in safetensors files, which PyTorch reads too. Loading one runs no code."""

import json
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .arrays import as_array

LAYOUT = "glassgrad.layout"  # in a file's metadata: the nested dicts, with each array's name


def _layout(state: Mapping[str, Any], arrays: dict[str, Any], at: str = "") -> dict[str, Any]:
    """The same dicts with names in place of the arrays, which go into `arrays` by those names."""
    layout: dict[str, Any] = {}
    for key, data in state.items():
        if not isinstance(key, str):
            raise TypeError(f"save: each name must be a string, got {key!r}")
        layout[key] = name = at + key
        if isinstance(data, Mapping):
            layout[key] = _layout(data, arrays, f"{name}/")
        elif name == "__metadata__":
            raise ValueError("save: safetensors keeps the name '__metadata__' for its own use")
        elif name in arrays:
            raise ValueError(f"save: two arrays would have the name {name!r}")
        else:  # in C order: safetensors ignores strides
            arrays[name] = as_array(data, f"save: {name!r}")
            if arrays[name].dtype == object:
                raise ValueError(f"save: {name!r} holds a whole number that needs over 64 bits")
    return layout


def _filled(layout: Any, arrays: dict[str, Any]) -> Any:
    if isinstance(layout, str):
        return arrays.pop(layout)
    return {key: _filled(inner, arrays) for key, inner in layout.items()}


def save(state_dict: Mapping[str, Any], path: str | os.PathLike[str]) -> None:
    """Write a `state_dict()` to a safetensors file. If that fails, an old file stays whole.

    A checkpoint may hold several, and numbers: {"model": ..., "optimizer": ..., "epoch": 3}.
    """
    import safetensors.numpy

    if not isinstance(state_dict, Mapping):
        raise TypeError(f"save: expected model.state_dict(), got {type(state_dict).__name__}")
    arrays: dict[str, Any] = {}
    layout = _layout(state_dict, arrays)
    nested = any(isinstance(inner, dict) for inner in layout.values())
    content = safetensors.numpy.save(arrays, {LAYOUT: json.dumps(layout)} if nested else None)

    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"save: there is no folder {target.parent}")
    if target.exists() and not target.is_file():
        raise OSError(f"save: {target} exists and is not a file")
    draft = target.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            if target.is_file():
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The arrays in a safetensors file, in dicts as they were saved. bfloat16 becomes float32."""
    import ml_dtypes  # which teaches NumPy, and so safetensors, the type bfloat16
    import safetensors

    source = Path(path).expanduser()
    source.open("rb").close()  # Python's errors say what is wrong with a path, and name it
    try:
        with safetensors.safe_open(source, "numpy") as file:
            layout = (file.metadata() or {}).get(LAYOUT)
            arrays = {name: file.get_tensor(name) for name in sorted(file.keys())}
    except safetensors.SafetensorError as error:
        raise ValueError(
            f"load: {path} is truncated, or is not a safetensors file ({error}). From PyTorch, "
            "write it with safetensors.torch.save_file, not torch.save"
        ) from None
    except AttributeError as error:
        raise ValueError(
            f"load: {path} holds a type of number that NumPy lacks ({error}). Save it as float32"
        ) from None
    arrays = {
        name: array.astype(np.float32) if array.dtype == ml_dtypes.bfloat16 else array
        for name, array in arrays.items()
    }
    if layout is None:
        return arrays
    try:
        return {**_filled(json.loads(layout), arrays), **arrays}  # another tool may have added some
    except (ValueError, KeyError, AttributeError, TypeError, RecursionError):
        raise ValueError(f"load: the arrays in {path} do not match its list of them") from None
