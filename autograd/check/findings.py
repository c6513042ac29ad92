"""What a gradient check has learnt: the entries that are wrong, and the inputs that are right."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from ..operands import Array
from .problem import Problem

ENOUGH = 6  # wrong entries of one input: enough to tell what the fault looks like

Outcome = Literal["right", "wrong", "kink", "unknown"]


class Slopes(NamedTuple):
    """The slope of Σ seed · output on each side of a point. NaN where the function is undefined."""

    ahead: Any
    behind: Any
    doubt: Any = 0  # how far off they may be


class Finding(NamedTuple):
    """What the rules give for one entry of an input, and the slopes measured there."""

    input: int
    place: int
    claimed: Any
    slopes: Slopes

    @property
    def true(self) -> Any:
        ahead, behind, _ = self.slopes
        return ahead if ahead == ahead else behind

    @property
    def miss(self) -> float:
        """The relative error."""
        return float(abs(self.claimed / self.true - 1)) if self.true else math.inf


@dataclass
class Findings:
    """The outcome of one order of a gradient check."""

    problem: Problem
    seeds: list[Array]
    gradients: list[Array]  # as floats compute them
    absent: dict[int, str]  # see `Problem.without_gradients`
    wrong: dict[int, list[Finding]] = field(default_factory=dict)
    kinks: list[Finding] = field(default_factory=list)
    right: dict[int, str] = field(default_factory=dict)  # by "exact" or "float64" differences
    claims: list[Array] = field(default_factory=list)  # the gradients in exact arithmetic
    why_not_exact: str = ""
    near_miss: float = 0.0  # of a forward pass that iterates

    def enter(self, outcome: Outcome, finding: Finding) -> Outcome:
        # Where an output is not finite its weight is 0, and a rule may make a NaN of 0 * inf.
        if not abs(finding.claimed) < math.inf and not all(seed.all() for seed in self.seeds):
            return "unknown" if outcome == "wrong" else outcome
        if outcome == "wrong":
            self.wrong.setdefault(finding.input, []).append(finding)
        elif outcome == "kink":
            self.kinks.append(finding)
        return outcome

    @property
    def asked(self) -> list[int]:
        return [k for k in range(len(self.problem.inputs)) if k not in self.problem.skipped]

    @property
    def open(self) -> list[int]:
        """The inputs that have a gradient which is not known to be right or wrong."""
        reached, judged = self.problem.floats.reached, self.right.keys() | self.wrong.keys()
        return [k for k in self.asked if reached[k] and k not in judged]


def inwards(x: Any) -> Any:
    """The way to step so that a probability stays in [0, 1], and a root stays real."""
    return np.where(x < 0.5, 1, -1)


def is_mirror(claimed: Any, true: Any) -> Any:
    """Whether one is minus the other. Rounding may leave any small number, but hardly that one."""
    return abs(claimed + true) < 1e-3 * abs(true)
