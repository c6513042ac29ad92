"""Builds a Python function from lines of text. Straight-line checks are the quickest kind."""

from collections.abc import Callable
from typing import Any


class Source:
    def __init__(self, **names: Any) -> None:
        self.namespace = dict(names)
        self._names: dict[int, str] = {}

    def name(self, thing: object) -> str:
        """How the text refers to an object. Nothing of the user's is ever pasted in as text."""
        if id(thing) not in self._names:
            self._names[id(thing)] = f"c{len(self._names)}"
            self.namespace[self._names[id(thing)]] = thing
        return self._names[id(thing)]

    def function(self, parameters: str, lines: list[str]) -> Callable[..., Any]:
        made: dict[str, Any] = {}
        text = "\n    ".join([f"def compiled({parameters}):", *lines])
        exec(compile(text, "<jit>", "exec"), self.namespace, made)
        return made["compiled"]  # type: ignore[no-any-return]
