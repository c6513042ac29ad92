"""What each line of a function names, from its bytecode."""

from __future__ import annotations

import dis
import functools
from collections import defaultdict
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, NamedTuple

# Built-in functions that look at an object by other means than a dot and a name.
INSPECTORS = frozenset({"getattr", "hasattr", "setattr", "delattr", "vars", "dir", "type"})
_PADDING = frozenset({"PUSH_NULL", "PRECALL", "EXTENDED_ARG", "RESUME", "NOP"})

Path = tuple[str, ...] | None  # ("self", "config") for `self.config`; None if it is not so plain


class Inspection(NamedTuple):
    """A use of one of the `INSPECTORS`, of `globals`, or of `.__dict__`."""

    how: str
    path: Path
    key: str | None = None  # the attribute, if it is written out


@dataclass
class Mentions:
    variables: set[str] = field(default_factory=set)  # global and built-in
    attributes: set[str] = field(default_factory=set)  # and the variables of a closure
    owners: dict[str, list[Path]] = field(default_factory=dict)  # of each attribute
    imports: set[str] = field(default_factory=set)
    inspections: list[Inspection] = field(default_factory=list)


class Token(NamedTuple):
    """An instruction, without what differs between versions of Python."""

    kind: str  # "local", "global", "attribute", "constant", "call", or the instruction's own name
    value: Any
    line: int
    pushes: int | None  # its effect on the stack's depth; None for a jump


@functools.lru_cache(maxsize=1024)
def mentions(code: CodeType) -> dict[int, Mentions]:
    """For each line's number."""
    lines: dict[int, Mentions] = defaultdict(Mentions)
    tokens = _tokens(code)
    for i, (kind, value, number, _) in enumerate(tokens):
        line = lines[number]
        if kind == "global":
            line.variables.add(value)
            if value in INSPECTORS or value == "globals":
                line.inspections.append(_inspection(value, tokens[i + 1 :]))
        elif kind == "attribute" or (kind == "local" and value in code.co_freevars):
            line.attributes.add(value)
            owner = _path_before(tokens, i) if kind == "attribute" else None
            line.owners.setdefault(value, []).append(owner)
            if value == "__dict__":
                line.inspections.append(Inspection("__dict__", owner))
            elif value in ("__getattribute__", "__setattr__", "__delattr__"):
                is_super = owner in (None, ("object",)) and code.co_argcount
                line.inspections.append(
                    Inspection(value, code.co_varnames[:1] if is_super else owner)
                )
        elif kind == "IMPORT_NAME":
            line.imports.add(value)
        elif kind == "MATCH_CLASS":  # its pattern may read any attribute
            line.inspections.append(Inspection("__dict__", None))
    for line in lines.values():
        for how, _, key in line.inspections:
            if key is not None:
                (line.variables if how == "globals" else line.attributes).add(key)
    return lines


def _tokens(code: CodeType) -> list[Token]:
    tokens, line = [], code.co_firstlineno
    for step in dis.get_instructions(code):
        name, value = step.opname, step.argval
        line = (step.positions and step.positions.lineno) or line
        if name in _PADDING:
            continue
        if name.startswith("LOAD_FAST") or name.endswith("DEREF"):
            pair = value if isinstance(value, tuple) else (value,)
            tokens += [Token("local", each, line, 1) for each in pair]
        elif step.opcode in dis.hasname and name != "IMPORT_NAME":
            if name.endswith(("GLOBAL", "GLOBALS", "NAME")):
                tokens.append(Token("global", value, line, 1))
            else:
                tokens.append(Token("attribute", value, line, 0))
        elif name == "CALL":
            tokens.append(Token("call", value, line, -value))
        else:
            jumps = step.opcode in dis.hasjrel
            pushes = None if jumps else dis.stack_effect(step.opcode, step.arg)
            is_constant = name in ("LOAD_CONST", "LOAD_SMALL_INT", "LOAD_COMMON_CONSTANT")
            tokens.append(Token("constant" if is_constant else name, value, line, pushes))
    return tokens


def _inspection(how: str, tokens: list[Token]) -> Inspection:
    """Read a call's first two arguments from the tokens that follow the function's name."""
    if how == "globals":
        subscript = len(tokens) > 2 and tokens[2].kind in ("BINARY_SUBSCR", "BINARY_OP")
        return Inspection(how, None, _text(tokens[1]) if subscript else None)
    if not tokens or tokens[0].kind not in ("local", "global"):
        return Inspection(how, None)
    length = next((i for i, t in enumerate(tokens) if i and t.kind != "attribute"), len(tokens))
    path, rest = tuple(token.value for token in tokens[:length]), tokens[length:]
    depth, key = 0, _text(rest[0]) if rest else None  # depth counts the arguments after the first
    for i, token in enumerate(rest):
        if token.kind == "call" and token.value == depth + 1:
            return Inspection(how, path, key)
        if token.pushes is None or (depth := depth + token.pushes) <= 0:
            break  # the path was only the beginning of the first argument
        if i and depth == 1:
            key = None  # and the text only the beginning of the second
    return Inspection(how, None)


def _text(token: Token) -> str | None:
    return token.value if token.kind == "constant" and isinstance(token.value, str) else None


def _path_before(tokens: list[Token], end: int) -> Path:
    start = next(i for i in reversed(range(end)) if tokens[i].kind != "attribute")
    joins = start and tokens[start - 1].kind in ("JUMP_FORWARD", "POP_TOP")  # `(a or b).__dict__`
    if joins or tokens[start].kind not in ("local", "global"):
        return None
    return tuple(token.value for token in tokens[start:end])
