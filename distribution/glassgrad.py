"""`from glassgrad import autograd, nn` gives glassgrad's packages, whatever else is installed.

PyPI's `autograd` has the same import name, and pip lets two packages overwrite each other's files.
So ours live in a folder of their own, which a `.pth` file adds to the end of the path. This module
puts that folder first, for the running process only.
"""

import sys
from pathlib import Path

_here = Path(__file__).resolve().parent
_home = _here / "glassgrad_packages"
if not _home.is_dir():  # an editable install: this file is in the checkout's distribution/
    _home = _here.parent

for _name in ("autograd", "nn"):
    _file = getattr(sys.modules.get(_name), "__file__", None)
    if _file is not None and Path(_file).resolve().parent.parent != _home:
        raise ImportError(
            f"another package named {_name!r} is already imported, from {_file}. Restart Python "
            "(or the kernel) and write `from glassgrad import autograd, nn` before any import of it"
        )

sys.path.insert(0, str(_home))

import autograd  # noqa: E402
import nn  # noqa: E402

__all__ = ["autograd", "nn"]

# Beside a clone that was never installed, `glassgrad` is the clone's folder, and Python would load
# each package a second time, under a longer name. Such a copy calls this module, to be replaced.
if __name__ != "glassgrad":
    for _name, _module in list(sys.modules.items()):
        if _name.partition(".")[0] in __all__:
            sys.modules[f"glassgrad.{_name}"] = _module
    vars(sys.modules["glassgrad"]).update(autograd=autograd, nn=nn)
