"""Applies the table to one step of a graph, whose operands have been rewritten already."""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from ..fused.sigmoid_ops import sigmoid_op
from ..fused.softmax_ops import softmax_op
from ..ops import elementwise as e, indexing, reductions
from . import rows
from .arithmetic import ONE, PRODUCT, SUM, Piece, Weight, Weighted, ratio, scaled, unscaled
from .expressions import MOVES, Expr, Keys, behind, broadcast, entrywise, given, serials
from .language import Bindings, build, parsed
from .matching import match, name_of, parts_of, some_parts, variables
from .table import TABLE

_ROWS = (2, 3)  # the shape of z in a pattern. What is taken from each row has the shape (2, 1).
_STEPS: dict[Any, tuple[Any, ...]] = {
    SUM: (e.add, e.subtract),
    PRODUCT: (e.multiply, e.divide, e.power),
}


class Rule(NamedTuple):
    """A row of the table. Its pattern is `sign * core`."""

    name: str
    why: str
    pattern: str
    replacement: str
    sign: Weight
    core: Expr


class Applied(NamedTuple):
    """One use of a rule. `serial` tells uses apart."""

    rule: Rule
    bound: Bindings
    serial: int


Rules = dict[Any, list[Rule]]  # by the op of the step at which each may apply


@cache
def all_rules() -> Rules:
    """Each pattern is itself rewritten by the rows above it, as a graph will have been."""
    keys = Keys()
    bound: Bindings = {"axes": (-1,), "layout": (2, 1)}
    for name in "ampqtwxyz":
        bound[name] = x = given(name, keys)
        x.shape, x.tracked = (2, 1) if name in "amy" else _ROWS, True
    bound["y"] = rows.Entry(Expr(indexing.pick, (bound["z"], bound["y"]), {}, (2, 1)), None)
    rules: Rules = {}
    for row in TABLE:
        pattern = build(parsed(row[2]), bound, lambda x: rewritten(x, rules))
        sign, core = unscaled(rewritten(pattern, rules))
        for op in _STEPS.get(parts_of(core)[0], (core.op,)):
            rules.setdefault(op, []).append(Rule(*row, sign, core))
    return rules


def rewritten(x: Expr, rules: Rules) -> Expr:
    """x itself, if no rule applies."""
    if x.op is e.log1p and x.args[0].near:  # the rows spell it log(1 + x)
        total = rewritten(entrywise(e.add, ONE, x.args[0]), rules)
        new = _by_table(entrywise(e.log, total), rules)
        return x if new is None or new.op is e.log1p else new
    if not x.near or 0 in x.shape:
        return x
    new = _by_table(x, rules) or _log_of_chosen(x, rules)
    return x if new is None else broadcast(new, x.shape)


def _log_of_chosen(x: Expr, rules: Rules) -> Expr | None:
    """The log of chosen entries is the same choice among the logs."""
    if x.op is not e.log:
        return None
    if x.args[0].op is e.where:
        condition, *choices = x.args[0].args
        if not all(choice.op is sigmoid_op for choice in choices):
            return None
        logs = [rewritten(entrywise(e.log, choice), rules) for choice in choices]
        return entrywise(e.where, condition, *logs)
    moves: list[Expr] = []
    q = x.args[0]
    while q.op in MOVES and len(moves) < 4:
        moves.append(q)
        q = q.args[0]
    if not moves or q.op is not softmax_op:
        return None
    if (new := _by_table(entrywise(e.log, q), rules)) is None:
        return None
    for move in reversed(moves):
        new = rows.moved(move, new)
    return new


def _by_table(x: Expr, rules: Rules) -> Expr | None:
    pieces: list[Piece] = []
    for rule in rules.get(x.op, ()):
        if not rule.core.near <= x.near or rule.core.offset > x.offset:
            continue
        operation = parts_of(rule.core)[0]
        if operation is not None and not pieces:
            pieces = operation.pieces(x)
        for bound, scale, rest in _occurrences(rule.core, x, pieces):
            if _fits(rule, bound):
                new = _replacement(rule, bound, rules)
                if operation is None or rest is None:
                    return scaled(scale, new)
                # The replacement and the rest may well make up another pattern.
                weight, whole = operation.join(rest, (1, scaled(scale, new)))
                inner, whole = unscaled(whole)
                return scaled(weight * inner, rewritten(whole, rules))
    return None


def _replacement(rule: Rule, bound: Bindings, rules: Rules) -> Expr:
    applied = Applied(rule, bound, next(serials))
    # It may take the log of a variable, which may be another softmax.
    new = build(
        parsed(rule.replacement), bound, lambda x: rewritten(x, rules) if x.op is e.log else x
    )
    for step in behind([new], lambda step: step.serial < applied.serial):
        if step.found is None and len(SUM.split(step)) != 1:  # a sign may outlive the rest
            step.found = applied
    return scaled(rule.sign, new)


def _occurrences(
    pattern: Expr, x: Expr, pieces: list[Piece]
) -> Iterator[tuple[Bindings, Weight, Weighted | None]]:
    """Each way in which x is a multiple of the pattern, plus or times a rest."""
    operation, parts = parts_of(pattern)
    if operation is None:
        yield from ((bound, 1, None) for bound in match(pattern, 1, x, {}))
    elif operation is SUM:
        wanted, first = next(part for part in parts if part[1].near)
        weights = (ratio(w, wanted) for _, w, piece in pieces[1:] if first.near <= piece.near)
        for scale in dict.fromkeys(s * w for w in weights for s in (1, -1)):
            for bound, taken in some_parts(SUM, parts, ratio(1, scale), pieces, {}):
                yield bound, scale, SUM.without(x, taken)
    elif (free := name_of(parts[-1][1])) and variables(pattern).count(free) == 1:
        # A variable that stands nowhere else, as the t in t log q, takes the whole rest.
        for bound, taken in some_parts(PRODUCT, parts[:-1], 1, pieces, {}):
            if (rest := PRODUCT.without(x, taken)) and rest[0] == 1:
                scale, t = unscaled(rest[1])
                if t.number is None:
                    yield bound | {free: t}, scale, None
    else:
        for sign in (1, -1) if SUM.split(parts[0][1]) else (1,):  # a - b may be written b - a
            for bound, taken in some_parts(PRODUCT, parts, sign, pieces, {}):
                yield bound, sign, PRODUCT.without(x, taken)


def _fits(rule: Rule, bound: Bindings) -> bool:
    """What a pattern cannot say."""
    if rule.name == "log1p":  # in log(1 + x + 1e-8), the constant is not 1
        return all(not part.number for _, part in SUM.leaves(bound["x"]))
    if "w" in bound and bound["w"].number not in (None, 1):  # log(2 σ) is near 0 where σ is 1/2
        return False
    if "t" in bound and not 0 <= (bound["t"].number or 0) <= 1:  # that is no target
        return False
    if "axes" not in bound:
        return True
    z, axes = bound.get("z") or bound["x"], bound["axes"]
    if "m" in bound and not rows.is_shift(bound["m"], z, axes):
        return False
    if rule.core.op is reductions.sum_op:
        return len(axes) == 1 and entrywise(e.add, z, bound["t"]).shape == z.shape
    if "layout" in bound and rule.core.shape == _ROWS:  # each row meets its own sum
        return rows.broadcast_alike(bound["layout"], rows.kept(z.shape, axes))
    return True
