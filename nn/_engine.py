"""Makes `autograd` mean the package beside this one. PyPI has another with the same name."""

import sys
from pathlib import Path

_home = str(Path(__file__).resolve().parent.parent)
sys.path.insert(0, _home)
try:
    import autograd
finally:
    sys.path.remove(_home)

if not hasattr(autograd, "Tensor"):
    raise ImportError(
        f"nn needs glassgrad's autograd, but {autograd.__file__} was imported first. Restart "
        "Python (or the kernel) and write `from glassgrad import autograd, nn` in its place"
    )
