"""Makes `autograd` mean the package beside this one. PyPI has another with the same name."""

import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path

if "autograd" not in sys.modules:
    _spec = PathFinder.find_spec("autograd", [str(Path(__file__).resolve().parent.parent)])
    assert _spec is not None and _spec.loader is not None
    sys.modules["autograd"] = module_from_spec(_spec)
    _spec.loader.exec_module(sys.modules["autograd"])

_loaded = sys.modules["autograd"]
if not hasattr(_loaded, "Tensor"):
    raise ImportError(
        f"nn needs glassgrad's autograd, but {_loaded.__file__} was imported first. "
        "Restart Python (or the kernel) and write `from glassgrad import autograd, nn` in its place"
    )
