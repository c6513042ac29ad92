"""Weights in safetensors files, which PyTorch reads too. Loading one runs no code."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from .arrays import as_array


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
        if not isinstance(name, str):
            raise TypeError(f"save: each name must be a string, got {name!r}")
        if name == "__metadata__":
            raise ValueError("save: safetensors keeps the name '__metadata__' for its own use")
        arrays[name] = as_array(data, f"save: {name!r}")  # in C order: safetensors ignores strides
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
    """The arrays in a safetensors file, for `model.load_state_dict`. bfloat16 becomes float32."""
    import ml_dtypes  # which teaches NumPy, and so safetensors, the type bfloat16
    import safetensors.numpy

    source = Path(path).expanduser()
    source.open("rb").close()  # Python's errors say what is wrong with a path, and name it
    try:
        arrays = safetensors.numpy.load_file(source)
    except safetensors.SafetensorError as error:
        raise ValueError(
            f"load: {path} is truncated, or is not a safetensors file ({error}). From PyTorch, "
            "write it with safetensors.torch.save_file, not torch.save"
        ) from None
    except AttributeError as error:
        raise ValueError(
            f"load: {path} holds a type of number that NumPy lacks ({error}). Save it as float32"
        ) from None
    return {
        name: array.astype(np.float32) if array.dtype == ml_dtypes.bfloat16 else array
        for name, array in sorted(arrays.items())
    }
