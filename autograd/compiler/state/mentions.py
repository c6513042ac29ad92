"""What each line of a function names, from its bytecode."""

from __future__ import annotations

import dis
import functools
import re
from collections import defaultdict
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, NamedTuple

# Built-in functions that look at an object by other means than a dot and a name.
INSPECTORS = frozenset({"getattr", "hasattr", "setattr", "delattr", "vars", "dir", "type"})
# Attributes that do so, to their owner; or, through `super()` or a class, to the first argument.
_OPENERS = frozenset(
    {"__dict__", "__getattribute__", "__setattr__", "__delattr__", "__getstate__", "__reduce_ex__"}
)
_MUTATORS = frozenset(
    {"append", "appendleft", "extend", "insert", "add", "update", "setdefault", "pop", "popleft"}
    | {"remove", "discard", "clear", "sort", "reverse", "fill", "STORE_SUBSCR", "DELETE_SUBSCR"}
)
_PADDING = frozenset({"PUSH_NULL", "PRECALL", "EXTENDED_ARG", "RESUME", "NOP"})

Path = tuple[str, ...] | None  # ("self", "config") for `self.config`; None if it is not so plain


class Inspection(NamedTuple):
    """A look at an object by other means than a dot and a name."""

    how: str
    path: Path
    key: str | Path = None  # the attribute, written out or in a variable
    names: frozenset[str] = frozenset()  # all that the object's expression mentions


@dataclass
class Mentions:
    variables: set[str] = field(default_factory=set)  # global and built-in
    attributes: set[str] = field(default_factory=set)  # and the variables of a closure
    methods: set[str] = field(default_factory=set)  # attributes that are only called
    owners: dict[str, list[Path]] = field(default_factory=dict)  # of each attribute and method
    assigned: set[str] = field(default_factory=set)
    mutated: set[str] = field(default_factory=set)  # on a line that changes some container
    compared: list[tuple[str, Path, Path]] = field(default_factory=list)  # by `is` or by `==`
    imports: set[str] = field(default_factory=set)
    inspections: list[Inspection] = field(default_factory=list)
    # In `if verbose: print(x)`, these need not run when the line does. They go by their offsets.
    later: dict[int, Mentions] = field(default_factory=dict)

    @functools.cached_property
    def names(self) -> set[str]:
        return self.variables | self.attributes | self.methods


class Token(NamedTuple):
    """An instruction, without what differs between versions of Python."""

    kind: str  # "local", "global", "attribute", "constant", "call", or the instruction's own name
    value: Any
    pushes: int | None  # its effect on the stack's depth; None for a jump
    step: dis.Instruction
    line: int
    offsets: range


@functools.lru_cache(maxsize=1024)
def mentions(code: CodeType) -> dict[int, Mentions]:
    """For each line's number."""
    lines: dict[int, Mentions] = defaultdict(Mentions)
    tokens, branching = _tokens(code), set()
    for i, token in enumerate(tokens):
        line = found = lines[token.line]
        if token.line in branching:
            found = line.later.get(token.offsets[-1], Mentions())
            line.later.update(dict.fromkeys(token.offsets, found))
        _add(found, code, tokens, i)
        if "JUMP" in token.kind and "_IF_" in token.kind:
            branching.add(token.line)
    changing = {
        t.line for t in tokens if (t.value if t.kind == "attribute" else t.kind) in _MUTATORS
    }
    for number, line in lines.items():
        line.later = {offset: x for offset, x in line.later.items() if x != Mentions()}
        for part in (line, *line.later.values()):
            part.mutated |= part.names if number in changing else set()
    return lines


def _add(found: Mentions, code: CodeType, tokens: list[Token], i: int) -> None:
    kind, name, _, step, _, _ = tokens[i]
    if step.opname.startswith(("STORE", "DELETE")) and kind in ("global", "attribute", "local"):
        found.assigned.add(name)
    if kind == "global":
        found.variables.add(name)
        if name in INSPECTORS or name in ("globals", "attrgetter", "methodcaller"):
            _add_call(found, code, name, tokens[i + 1 :])
    elif kind == "local" and name in code.co_freevars:
        found.attributes.add(name)
    elif kind == "attribute":
        is_called = step.opname == "LOAD_METHOD" or "NULL" in step.argrepr
        (found.methods if is_called else found.attributes).add(name)
        owner = _path_before(tokens, i)
        found.owners.setdefault(name, []).append(owner)
        if name in _OPENERS:
            inherited = name != "__dict__" and owner in (None, ("object",)) and code.co_argcount
            found.inspections.append(Inspection(name, code.co_varnames[:1] if inherited else owner))
        elif name in ("attrgetter", "methodcaller"):
            _add_call(found, code, name, tokens[i + 1 :])
        elif name in ("format", "format_map"):  # as in "{0.rate}".format(config)
            _add_texts(found, [tokens[i - 1 : i]], r"\.(\w+)[^{}]*}")
    elif kind == "IS_OP" or (kind == "COMPARE_OP" and name in ("==", "!=")):
        right = _path_before(tokens, i)
        if right and (left := _path_before(tokens, i - len(right))):
            found.compared.append((kind, left, right))
    elif kind == "IMPORT_NAME":
        found.imports.add(name)
    elif kind == "MATCH_CLASS":
        found.attributes.update(["__match_args__", *tokens[i - 1].value])


def _add_call(found: Mentions, code: CodeType, how: str, tokens: list[Token]) -> None:
    """`tokens` follow the function's name."""
    arguments = _arguments(tokens)
    if how in ("attrgetter", "methodcaller"):
        return _add_texts(found, arguments[: 1 if how == "methodcaller" else None] or [[]], r"\w+")
    if how == "globals":
        subscript = len(tokens) > 2 and tokens[2].kind in ("BINARY_SUBSCR", "BINARY_OP")
        key = _text(tokens[1:2]) if subscript else None
        found.variables.update([key] if key else [])
        return found.inspections.append(Inspection(how, None, key))
    target, second = [*arguments, [], []][:2]
    key = _text(second)
    found.attributes.update([key] if key else [])
    if how in ("setattr", "delattr") and key:
        found.assigned.add(key)
    if key in _OPENERS:  # as `copy` asks its argument's class for `__reduce_ex__`
        found.inspections.append(Inspection(key, code.co_varnames[: min(1, code.co_argcount)]))
    names = frozenset(t.value for t in target if t.kind in ("local", "global", "attribute"))
    found.inspections.append(Inspection(how, _path(target), key or _path(second), names))


def _add_texts(found: Mentions, expressions: list[list[Token]], pattern: str) -> None:
    """Attributes that are named in a text. If it is not written out, they may be any."""
    for text in map(_text, expressions):
        if text is None:
            found.inspections.append(Inspection("__dict__", None))
        else:
            found.attributes.update(re.findall(pattern, text))


def _tokens(code: CodeType) -> list[Token]:
    tokens, line, start = [], code.co_firstlineno, None
    for step in dis.get_instructions(code):
        name, value = step.opname, step.argval
        line = (step.positions and step.positions.lineno) or line
        offsets = range(step.offset if start is None else start, step.offset + 1, 2)
        start = offsets[0] if name == "EXTENDED_ARG" else None
        found: list[tuple[str, Any, int | None]]
        if name in _PADDING:
            continue
        if name.startswith("LOAD_FAST") or name.endswith("DEREF"):
            found = [("local", x, 1) for x in (value if isinstance(value, tuple) else [value])]
        elif step.opcode in dis.hasname and name != "IMPORT_NAME":
            is_global = name.endswith(("GLOBAL", "GLOBALS", "NAME"))
            found = [("global", value, 1) if is_global else ("attribute", value, 0)]
        elif name == "CALL":
            found = [("call", value, -value)]
        elif name in ("LOAD_CONST", "LOAD_SMALL_INT", "LOAD_COMMON_CONSTANT"):
            found = [("constant", value, 1)]
        else:
            jumps = step.opcode in dis.hasjrel
            found = [(name, value, None if jumps else dis.stack_effect(step.opcode, step.arg))]
        tokens += [Token(*each, step, line, offsets) for each in found]
    return tokens


def _arguments(tokens: list[Token]) -> list[list[Token]]:
    """The tokens of each argument of the call that begins here; none, if that cannot be told."""
    starts: list[int] = []  # of each value on the stack
    for i, token in enumerate(tokens):
        if token.kind == "call" and token.value == len(starts):
            return [tokens[a:b] for a, b in zip(starts, [*starts[1:], i], strict=False)]
        if token.pushes is None or (depth := len(starts) + token.pushes) <= 0:
            break
        starts = (starts + [i] * token.pushes)[:depth]
    return []


def _text(tokens: list[Token]) -> str | None:
    is_constant = len(tokens) == 1 and tokens[0].kind == "constant"
    return tokens[0].value if is_constant and isinstance(tokens[0].value, str) else None


def _path(tokens: list[Token]) -> Path:
    kinds = [token.kind for token in tokens]
    plain = kinds[:1] in (["local"], ["global"]) and set(kinds[1:]) <= {"attribute"}
    return tuple(token.value for token in tokens) if plain else None


def _path_before(tokens: list[Token], end: int) -> Path:
    start = next((i for i in reversed(range(end)) if tokens[i].kind != "attribute"), 0)
    joins = any(token.step.is_jump_target for token in tokens[start + 1 : end + 1])  # `(a or b).c`
    return None if joins else _path(tokens[start:end])
