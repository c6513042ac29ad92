"""The Python state that a recording takes for granted.

    watch       follows the lines that run while a function is traced, but for the `untraced`
    mentions    the names on each of those lines
    inspector   lines that use `getattr`, `type` and the like
    reach       the objects that those names lead to
    purity      whose code is taken on trust
    verdicts    what is said of a line that cannot be compiled
    holders     remember each object's state, find its changes and undo them, with `storages`
    sentry      checks them all before each call, in machine code

An object is watched unless it is known not to need it. One that cannot be watched is refused.
"""
