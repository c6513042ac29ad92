"""`sweep`: the error of several forms of a function, over a range of inputs."""

import base64
import io
import itertools
from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..operands import Array, as_operand, peek, quiet
from ..view.markup import publish
from .accuracy import errors, half_the_digits, relative
from .arguments import name_of
from .precision import Unavailable, finfo, is_half
from .problem import WHOLE, Problem
from .progress import progress
from .referee import Referee
from .report import Report, Table, listed, number

Function = Callable[..., Any]
MOST_POINTS = 10_000


class Curve(NamedTuple):
    """One form's largest relative error at each input, and the inputs at which it breaks.

    An error is infinite where floats give a NaN or an infinity and the truth is finite. Each break
    point is the edge of a stretch of bad inputs, found by bisection, nearest to 0 first.
    """

    value_error: Array
    gradient_error: Array
    loses_half: list[float]  # of its digits, in the value or in the gradient
    not_finite: list[float]
    starts_losing: list[float]  # digits: the error passes 10 times the float's own precision


class Sweep(Report):
    """What `sweep` found: `inputs`, and a `Curve` for each form, as `report["name"]`.

    It is `ok` if no form breaks anywhere in the range.
    """

    _badges = ("BREAKS", "OK")

    def __init__(self, inputs: Array, curves: dict[str, Curve], variable: str, dtype: Any) -> None:
        self.inputs, self.curves, self._variable, self.dtype = inputs, curves, variable, dtype
        self.ok = not any(curve.loses_half for curve in curves.values())
        span = f"from {variable} = {number(inputs[0], 4)} to {number(inputs[-1], 4)}"
        worst_first = sorted(curves, key=lambda name: not curves[name].loses_half)
        self.verdict = f"In {dtype}, {span}: {'; '.join(map(self._story, worst_first))}."
        self.notes = [
            f"Each form was held against itself in exact arithmetic at {len(inputs)} inputs."
        ]

    def _story(self, name: str) -> str:
        curve = self.curves[name]
        stages = {
            "starts to lose digits at": curve.starts_losing,
            "has lost half of them at": curve.loses_half,
            "is not finite at": curve.not_finite,
        }
        told = [f"{what} {number(xs[0], 3)}" for what, xs in stages.items() if xs]
        return f"{name} {listed(told or ['keeps its digits'])}"

    def __getitem__(self, name: str) -> Curve:
        return self.curves[name]

    def _tables(self) -> Sequence[Table]:
        stages = ["starts losing at", "loses half at", "not finite at"]
        rows = [["form", "value error", "gradient error", *stages]]
        for name, curve in self.curves.items():
            points = curve.starts_losing, curve.loses_half, curve.not_finite
            edges = [", ".join(number(x, 5) for x in xs) or "never" for xs in points]
            rows.append([name, *(number(np.max(error), 2) for error in curve[:2]), *edges])
        return [rows]

    def plot(self, axes: Any = None) -> Any:
        """Error against input, as a matplotlib figure: the value's, and the gradient's beside it.

        Pass two `axes` to draw into a figure of your own.
        """
        from matplotlib.figure import Figure  # not pyplot, which would keep the figure for ever

        if axes is None:
            axes = Figure(figsize=(9.5, 4.2), layout="constrained").subplots(1, 2, sharey=True)
        eps, half = float(finfo(self.dtype).eps), half_the_digits(self.dtype)
        for side, (panel, title) in enumerate(zip(axes, ("value", "gradient"), strict=True)):
            marks = []
            for i, (name, curve) in enumerate(self.curves.items()):
                measured = (curve.value_error, curve.gradient_error)[side]
                error = np.where(np.isinf(measured), np.nan, np.clip(measured, eps / 4, 2))
                colour, label = f"C{i}", _literal(name)
                panel.plot(self.inputs, error, color=colour, lw=1.3, label=label)
                for xs, y, marker in ((curve.loses_half, half, "o"), (curve.not_finite, 20, "X")):
                    for x in xs[:3]:
                        if self._breaks_at(measured, x, half if marker == "o" else 1e300):
                            panel.plot(x, y, marker, color=colour, ms=8, mec="white", zorder=3)
                            marks.append((x, y, colour))
                gone = np.where(np.isinf(measured), 20, np.nan)
                panel.plot(self.inputs, gone, color=colour, lw=3, alpha=0.5)
            # No curve passes above the panel, so that is where the inputs are written.
            for k, (x, y, colour) in enumerate(sorted(marks)):
                panel.vlines(x, y, 200, color=colour, lw=0.7, ls=":")
                above = {"xycoords": ("data", "axes fraction"), "textcoords": "offset points"}
                style = {"color": colour, "size": 9, "ha": "center"}
                panel.annotate(f"{x:.4g}", (x, 1), (0, 3 + 11 * (k % 3)), **above, **style)
            panel.set_title(title, pad=38)
            panel.axhline(half, color="gray", lw=0.8, ls=":")
            panel.set(yscale="log", ylim=(eps / 16, 200), xlabel=_literal(self._variable))
            panel.spines[["top", "right"]].set_visible(False)
        if self.inputs[0] > 0 and self.inputs[-1] > 1e3 * self.inputs[0] > 10 * self.inputs[1]:
            for panel in axes:
                panel.set_xscale("log")
        axes[0].set_ylabel(f"relative error in {self.dtype}")
        for marker, label in (("o", "loses half its digits"), ("X", "stops being finite")):
            axes[1].plot([], [], marker, color="gray", label=label)
        axes[1].legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
        return axes[0].figure

    def _breaks_at(self, error: Array, x: float, limit: float) -> bool:
        """Whether this error passes `limit` at one of the two inputs around x."""
        i = int(np.searchsorted(self.inputs, x))
        return bool((error[max(i - 1, 0) : i + 2] > limit).any())

    def save(self, path: str | Path) -> Path:
        """Write the plot, in the format that the file's suffix names, and return the path."""
        path = Path(path).expanduser()
        self.plot().savefig(path)
        return path

    def _ipython_display_(self) -> None:
        # The plot is an output of its own, since a sanitised export drops an image inside HTML.
        publish({"text/html": self._repr_html_(), "text/plain": str(self)})
        if find_spec("matplotlib") is not None:
            self.plot().savefig(picture := io.BytesIO(), format="png", dpi=130)
            png = picture.getvalue()
            width = int.from_bytes(png[16:20]) * 96 // 130
            publish({"image/png": base64.b64encode(png).decode()}, {"image/png": {"width": width}})


def _literal(text: str) -> str:
    return text.replace("$", r"\$")


def _errors(name: str, function: Function, x: Any, dtype: Any) -> tuple[float, float]:
    """The largest relative error of the value, and of the gradient, at one input."""
    problem = Problem.of(function, [np.array(x).astype(dtype)], {}, "sweep")
    seeds, values = problem.seeds(1.0), problem.floats.values
    if problem.work > WHOLE:
        raise ValueError(f"sweep: {name} takes more than {WHOLE:,} operations for each input")
    if any(y.dtype != x.dtype for y in values):
        raise ValueError(
            f"sweep: {name} turns {dtype} into {values[0].dtype}. Give its constant arrays "
            "the dtype of its input"
        )
    try:
        *exact, slope = Referee(problem, seeds).trusted()
    except Unavailable as error:
        raise ValueError(f"sweep: for {name} at {x}, {error}") from error
    computed = np.concatenate([y.ravel() for y in values]), peek(problem.floats.gradients(seeds)[0])
    found = []
    for floats, truth in zip(computed, (np.concatenate(exact), slope), strict=True):
        # A true 0 has no digits to lose, so there the error is the absolute one.
        parts = relative(errors(floats.ravel(), truth, dtype), truth, dtype)
        parts = np.where((truth == 0) & np.isfinite(floats.ravel()), abs(floats.ravel()), parts)
        found.append(float(parts.max(initial=0)))
    return found[0], found[1]


def _edges(inputs: Array, bad: Array, is_bad: Callable[[Any], bool], dtype: Any) -> list[float]:
    """Where `bad` changes between two neighbouring inputs, to five digits."""
    if bad.all():
        return [float(min(inputs, key=abs))]
    changes = [i for i, (a, b) in enumerate(itertools.pairwise(bad)) if a != b]
    # Rounding errors are ragged near an edge: keep the first change on each side of the good part.
    centre = min(np.flatnonzero(~bad), key=lambda i: abs(inputs[i]))
    nearest = [i for i in changes if i < centre][-1:] + [i for i in changes if i >= centre][:1]
    edges = []
    for i in nearest:
        good, wrong = inputs[i : i + 2][:: -1 if bad[i] else 1]
        for _ in range(40):
            middle = (good / 2 + wrong / 2).astype(dtype).astype(inputs.dtype)
            if abs(wrong - good) <= 2e-6 * abs(wrong) or middle in (good, wrong):
                break
            good, wrong = (good, middle) if is_bad(middle) else (middle, wrong)
        edges.append(float(wrong))
    return sorted(edges, key=abs)


def _curve(name: str, function: Function, inputs: Array, dtype: Any) -> Curve:
    value, gradient = np.array([_errors(name, function, x, dtype) for x in inputs]).T

    def edges(limit: float) -> list[float]:
        bad = np.maximum(value, gradient) > limit
        return _edges(inputs, bad, lambda x: max(_errors(name, function, x, dtype)) > limit, dtype)

    limits = half_the_digits(dtype), np.finfo(float).max, 10 * float(finfo(dtype).eps)
    return Curve(value, gradient, *map(edges, limits))


@quiet
@progress("sweep")
def sweep(
    forms: Mapping[str, Function] | Sequence[Function] | Function, inputs: Any, dtype: Any = None
) -> Sweep:
    """Measure each form of a function of one number at each of `inputs`, and find where it breaks.

    `forms` is a dict of named functions, a list of functions, or one. Each gets its number as a
    0-d `Tensor` of `dtype`: float16, bfloat16, float32 or float64; by default that of `inputs`.
    """
    if not isinstance(forms, Mapping):
        functions = [forms] if callable(forms) else list(forms)
        names = [name_of(f) for f in functions]
        unique = [n if n and names.count(n) == 1 else f"form {i + 1}" for i, n in enumerate(names)]
        forms = dict(zip(unique, functions, strict=True))
    given = getattr(inputs, "dtype", None)
    points = peek(
        as_operand(np.asarray(inputs, float) if is_half(given) else inputs, "sweep: inputs")
    )
    dtype = np.dtype(dtype or (given if is_half(given) or given == np.float32 else float))
    if dtype not in (np.float32, np.float64) and not is_half(dtype):
        raise ValueError(f"sweep: dtype must be float16, bfloat16, float32 or float64, got {dtype}")
    if not forms:
        raise ValueError("sweep: needs at least one function")
    if points.ndim != 1 or not 2 <= points.size <= MOST_POINTS:
        raise ValueError(
            f"sweep: inputs must be a row of 2 to {MOST_POINTS:,} numbers, got shape {points.shape}"
        )
    points = np.sort(points.astype(dtype).astype(np.float32 if is_half(dtype) else dtype))
    if not np.isfinite(points).all():
        raise ValueError(f"sweep: every input must be finite in {dtype}")
    variable = Problem.of(next(iter(forms.values())), [points[0]], {}, "sweep").inputs[0].name
    curves = {str(name): _curve(str(name), f, points, dtype) for name, f in forms.items()}
    return Sweep(points, curves, variable, dtype)
