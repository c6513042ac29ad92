"""The referee: values and gradients held against exact arithmetic."""

from .breakpoints import sweep
from .comparison import compare
from .diagnosis import diagnose
from .referee import exact
from .rules import gradcheck

__all__ = ["compare", "diagnose", "exact", "gradcheck", "sweep"]
