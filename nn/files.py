"""Weights in safetensors files, which PyTorch reads too. Loading one runs no code."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

import autograd as ag

from .module import Leaf


def save(state_dict: Mapping[str, Any], path: str | os.PathLike[str]) -> None:
    """Write `model.state_dict()` to a safetensors file. If that fails, an old file stays whole."""
    import safetensors.numpy

    if not isinstance(state_dict, Mapping):
        raise TypeError(f"save: expected model.state_dict(), got {type(state_dict).__name__}")
    arrays = {}
    for name, data in state_dict.items():
        if isinstance(data, Mapping):
            raise TypeError(
                f"save: {name!r} holds a dict, and a file holds only named arrays. "
                "Save each state_dict() in a file of its own"
            )
        data = data.data if isinstance(data, Leaf) else ag.as_operand(data, f"save: {name!r}")
        arrays[name] = np.asarray(data, order="C")  # safetensors ignores strides
    content = safetensors.numpy.save(arrays)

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


def load(path: str | os.PathLike[str]) -> dict[str, npt.NDArray[Any]]:
    """The arrays in a safetensors file, for `model.load_state_dict`."""
    import safetensors.numpy

    content = Path(path).expanduser().read_bytes()
    try:
        return dict(sorted(safetensors.numpy.load(content).items()))
    except safetensors.SafetensorError as error:
        raise ValueError(
            f"load: {path} is truncated, or is not a safetensors file ({error}). From PyTorch, "
            "write it with safetensors.torch.save_file, not torch.save"
        ) from None
    except KeyError as error:
        raise ValueError(
            f"load: {path} holds numbers of type {error}, which NumPy lacks. Save them as float32"
        ) from None
