"""`History`: what `fit` measured, epoch by epoch."""

from __future__ import annotations

import io
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any


class Panels(list[Any]):
    """The axes of a plot. In a notebook the figure shows itself, so this list shows nothing."""

    def savefig(self, *args: Any, **options: Any) -> None:
        """Save the figure, as matplotlib's `savefig` does."""
        self[0].figure.savefig(*args, **options)

    def _ipython_display_(self) -> None:
        pass


@dataclass(repr=False)
class History:
    """One entry in each list for each finished epoch. A notebook shows it as a plot.

    loss          the loss over the training data, each batch as it was when it was trained on
    val_loss      the loss on the validation data at the end of the epoch; empty if there is none
    val_accuracy  the fraction of it classified correctly; empty unless the loss is a classifier's
    seconds       how long the epoch took

    `interrupted` says whether the latest call of `fit` that added to it was interrupted.
    """

    loss: list[float] = field(default_factory=list)
    val_loss: list[float] = field(default_factory=list)
    val_accuracy: list[float] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    interrupted: bool = False

    def summary(self) -> str:
        """The last epoch's figures, in one line."""
        curves = {"loss": self.loss, "val_loss": self.val_loss, "val_accuracy": self.val_accuracy}
        return ", ".join(f"{name}={values[-1]:.4g}" for name, values in curves.items() if values)

    def __repr__(self) -> str:
        parts = [f"epochs={len(self.loss)}", self.summary(), "interrupted" * self.interrupted]
        return f"History({', '.join(filter(None, parts))})"

    def plot(self) -> Panels:
        """Draw the curves in a new matplotlib figure, and return its axes, which can `savefig`."""
        from matplotlib import pyplot

        return Panels(self._draw(pyplot.figure()).axes)

    def _repr_png_(self) -> bytes | None:
        if not self.loss or find_spec("matplotlib") is None:
            return None
        from matplotlib.figure import Figure

        png = io.BytesIO()
        self._draw(Figure()).savefig(png, format="png")
        return png.getvalue()

    def _draw(self, figure: Any) -> Any:
        from matplotlib.ticker import MaxNLocator, PercentFormatter

        panels = {"loss": [("training", "C0", self.loss), ("validation", "C1", self.val_loss)]}
        if self.val_accuracy:
            panels["accuracy"] = [("validation", "C1", self.val_accuracy)]
        figure.set(size_inches=(4.5 * len(panels), 3.2), layout_engine="constrained")
        for position, (title, curves) in enumerate(panels.items(), start=1):
            axes = figure.add_subplot(1, len(panels), position, xlabel="epoch", ylabel=title)
            for label, color, values in curves:
                if values:
                    style = ".-" if len(values) <= 30 else "-"
                    axes.plot(range(1, len(values) + 1), values, style, color=color, label=label)
                    axes.legend(frameon=False)
            whole_epochs = MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)
            axes.xaxis.set_major_locator(whole_epochs)
            axes.spines[["top", "right"]].set_visible(False)
            axes.grid(alpha=0.3)
            if title == "accuracy":
                axes.yaxis.set_major_formatter(PercentFormatter(1))
            elif (losses := self.loss + self.val_loss) and 0 < 100 * min(losses) < max(losses):
                axes.set_yscale("log")
        return figure
