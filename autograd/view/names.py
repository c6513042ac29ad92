"""What to call each node: its label, its path in a module, or the caller's variable for it.

Names are looked up when a graph is shown, so recording pays nothing for them.
"""

import inspect
import itertools
import re
import traceback
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..node import Node, Record
from ..operands import Number, shape_of
from ..ops.indexing import pick

ENGINE = __name__.partition(".")[0]
MAX_LOOKS = 200_000  # items of the caller's lists and models that are searched for nodes
MAX_CALLERS = 3
MAX_LENGTH = 60


class Variable(str):
    """A label that `keep_names` gave. It gives way to the name that the caller has for the node."""

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


class Distinct:
    """Two nodes with one name become x and x#2, so that an equation means one of them."""

    def __init__(self) -> None:
        self._names: dict[int, str] = {}
        self._uses: Counter[str] = Counter()

    def __call__(self, x: Number, name: str) -> str:
        if not isinstance(x, Node):
            return name
        if id(x) not in self._names:
            self._uses[name] += 1
            self._names[id(x)] = name if self._uses[name] == 1 else f"{name}#{self._uses[name]}"
        return self._names[id(x)]


class Names:
    """Names for the nodes in `order` and their constants. `owners` are the modules it called."""

    def __init__(self, order: list[Node], owners: Sequence[Any]) -> None:
        self._order = order
        variables = _caller_variables()
        self._arrays = [(name, x) for name, x in variables.items() if type(x) is np.ndarray]
        self._constants: dict[int, str] = {}
        self._short: dict[Node, str] = {}
        self._roles: dict[str, dict[bytes, str]] = {}
        self._made_up = itertools.count(1)

        self._found: dict[Node, str] = {}
        self.parameters: set[Node] = set()
        for name, node, in_model in _search(variables):
            if in_model and node not in self.parameters:  # beats the p of `for p in parameters`
                self.parameters.add(node)
                self._found[node] = name
            self._found.setdefault(node, name)
        paths = _module_paths(variables, owners, order)
        self._variables = self._found
        self._found = self._found | paths
        self.parameters.update(paths)

    def given(self, x: Number) -> str | None:
        """The name that the user knows this by, if any."""
        if isinstance(x, Node):
            name = x.label
            if name is None and x not in self._found:  # as most nodes of a large graph are
                return None
            if name is None or name == "" or type(name) is Variable:
                name = self._found.get(x, name or None)
            return None if name is None else one_line(name)
        if not shape_of(x):
            return None
        # A loss reshapes its labels, so an array is known by its entries.
        same = (name for name, a in self._arrays if a is x or _same_entries(a, x))
        return next(same, None)

    def others(self, x: Number, given: str) -> list[str]:
        """What else a node may be looked up by: its label, its path or its variable."""
        if not isinstance(x, Node):
            return []
        names = (x.label, self._found.get(x), self._variables.get(x))
        return [str(name) for name in dict.fromkeys(names) if name and name != given]

    def call(self, x: Number, name: str) -> None:
        """Give a constant array a name."""
        self._constants[id(x)] = name

    def of(self, x: Number, user: Record | None = None, position: int = 0) -> str:
        """The given name, or else: out for the result, v1, ... for nodes, c1, ... for constants."""
        if isinstance(x, Node) and (name := self._numbered.get(x) or self.given(x)):
            return name
        if user is not None and not shape_of(x) and (role := _role_in(user, position)):
            return self._in_role(role, user.values[position])
        if id(x) not in self._constants:
            name = self.given(x)
            if not name and user is not None and (role := _role_in(user, position)):
                name = self._in_role(role, user.values[position])
            self._constants[id(x)] = name or f"c{next(self._made_up)}"
        return self._constants[id(x)]

    def _in_role(self, role: str, value: Number) -> str:
        """t for a loss's targets, and t2 for other ones: a name stands for one value."""
        known, key = self._roles.setdefault(role, {}), np.asarray(value, float).tobytes()
        if key not in known:
            known[key] = self.unused(role + str(len(known) + 1) * bool(known))
        return known[key]

    def short(self, letter: str, node: Node) -> str:
        """A name of its own for a quantity inside this node's rule: q, then q2, and so on."""
        if node not in self._short:
            self._short[node] = self.unused(letter + str(len(self._short) + 1) * bool(self._short))
        return self._short[node]

    def unused(self, name: str) -> str:
        """`name`, with as many primes as set it apart from every node's."""
        while name in self._taken:
            name += "′"
        return name

    @cached_property
    def _taken(self) -> set[str]:
        return set(self._numbered.values())

    @cached_property
    def _numbered(self) -> dict[Node, str]:
        given = [self.given(node) for node in self._order]
        taken = set(given)
        if not given[-1] and "out" not in taken and self._order[-1].op is not None:
            given[-1] = "out"
        free = (name for n in itertools.count(1) if (name := f"v{n}") not in taken)
        return {node: name or next(free) for node, name in zip(self._order, given, strict=True)}


def one_line(text: object) -> str:
    """Text of bounded length, with a space for each character that cannot be printed."""
    line = str(text)
    if not line.isprintable():
        line = "".join(c if c.isprintable() else " " for c in line)
    line = line.strip() or "''"
    return line if len(line) <= MAX_LENGTH else f"{line[:29]}…{line[-30:]}"


def family(names: Sequence[str]) -> str:
    """One name for many: w[0][*] for w[0][0], w[0][1], ..."""
    pieces = [re.split(r"(\d+)", name) for name in names]
    if all(piece[::2] == pieces[0][::2] for piece in pieces):
        return "".join(
            column[0] if len(set(column)) == 1 else "*" for column in zip(*pieces, strict=True)
        )
    names = list(dict.fromkeys(names))
    return ", ".join(names[:2]) + (", …" if len(names) > 2 else "")


def _caller_variables() -> dict[str, Any]:
    """The variables of whoever called the engine and, in case that is a helper, of its callers."""
    frames = [
        frame
        for frame, _ in traceback.walk_stack(inspect.currentframe())
        if str(frame.f_globals.get("__name__")).partition(".")[0] != ENGINE
    ]
    variables: dict[str, Any] = {}
    for frame in frames[:MAX_CALLERS]:
        _, args, kwargs, own = inspect.getargvalues(frame)
        for name, x in (*own.items(), *frame.f_globals.items()):
            if name not in (args, kwargs):  # args[0] is no name
                variables.setdefault(name, x)
        if own is frame.f_globals:  # a script or a cell: beyond it is only its runner
            break
    # IPython keeps every result in _, _1, ... and Out.
    return {
        k: x for k, x in variables.items() if str(k).isidentifier() and k[0] != "_" and k != "Out"
    }


def _search(variables: dict[str, Any]) -> Iterator[tuple[str, Node, bool]]:
    """Nodes in variables, lists, dicts and models such as micrograd's, the nearest first."""
    queue = deque((name, x, False) for name, x in variables.items())
    seen = set()
    looks = MAX_LOOKS
    while queue:
        name, x, in_model = queue.popleft()
        kind = type(x)
        if issubclass(kind, Node):
            yield name, x, in_model and x.op is None
            continue
        if id(x) in seen:
            continue
        seen.add(id(x))
        inside: Iterator[tuple[str, Any]]
        if kind in (list, tuple) or (kind is np.ndarray and x.dtype == object and x.ndim):
            if len(x) > 100 and type(x[0]) is type(x[-1]) in (int, float, str):  # plain data
                continue
            inside = ((f"{name}[{i}]", item) for i, item in enumerate(x))
        elif kind is dict:
            inside = ((f"{name}[{k!r}]", item) for k, item in x.items() if type(k) in (str, int))
        elif hasattr(kind, "parameters") and not hasattr(kind, "named_parameters"):
            fields = getattr(x, "__dict__", {})
            inside, in_model = ((f"{name}.{k}", item) for k, item in fields.items()), True
        else:
            continue
        # Half of what is left, so that one huge list cannot hide the others.
        items = [(path, item, in_model) for path, item in itertools.islice(inside, looks // 2)]
        looks -= len(items)
        queue += items


def _module_paths(
    variables: dict[str, Any], owners: Sequence[Any], order: list[Node]
) -> dict[Node, str]:
    """Each parameter's path in the largest module that has it."""
    modules = {
        id(x): x for x in (*owners, *variables.values()) if hasattr(type(x), "named_parameters")
    }
    if not modules:
        return {}
    called, in_graph = set(map(id, owners)), set(order)
    held = {
        key: {p: path for path, p in module.named_parameters() if isinstance(p, Node)}
        for key, module in modules.items()
    }
    outermost: list[int] = []
    covered: set[Node] = set()
    for key in sorted(held, key=lambda key: -len(held[key])):
        if not covered.issuperset(held[key]) and (key in called or in_graph & held[key].keys()):
            outermost.append(key)
            covered.update(held[key])
    variable = {id(x): name for name, x in reversed(variables.items())}
    paths: dict[Node, str] = {}
    for key in reversed(outermost):  # two models may each have a "weight"
        prefix = f"{variable[key]}." if len(outermost) > 1 and key in variable else ""
        paths |= {p: prefix + path for p, path in held[key].items()}
    return paths


def _same_entries(a: Any, b: Any) -> bool:
    if a.dtype.kind not in "fiub" or a.squeeze().shape != np.squeeze(b).shape or a.size < 2:
        return False
    return np.array_equal(a.ravel(), np.ravel(b))


def _role_in(user: Record, position: int) -> str | None:
    """What a fused op calls this operand: t for its targets, y for its labels."""
    if user.op is pick and position == 1:
        return "y"
    if user.op.kind != "fused":
        return None
    parameters = inspect.signature(user.op.forward).parameters.values()
    names = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
    if position < len(names):
        return names[position]
    value = user.values[position]
    return "y" if shape_of(value) and value.dtype.kind == "i" else None
