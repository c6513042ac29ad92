"""The referee: values and gradients held against exact arithmetic, or a wider float."""

from .breakpoints import sweep
from .comparison import compare
from .diagnosis import diagnose
from .extremes import stress
from .grading import grade
from .referee import exact
from .rules import gradcheck

__all__ = ["compare", "diagnose", "exact", "gradcheck", "grade", "stress", "sweep"]
