"""Turns measurements into the tables and the chart of docs/speed.md."""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

DOCS = Path(__file__).parent.parent / "docs"
MARK = "<!-- benchmarks/run.py writes the rest of this page -->"
LIBRARIES = {"jax": "JAX", "torch": "PyTorch", "casadi": "CasADi", "micrograd": "micrograd"}
NAMES = LIBRARIES | {"simple": "the simple engine"}


class Row(NamedTuple):
    arguments: list
    ours: float
    peers: dict

    @property
    def ratio(self):
        return min(self.peers.values()) / self.ours


def describe(arguments):
    if not arguments:
        return ""
    joiner = (
        " x "
        if (isinstance(arguments[0], str) and arguments[0] != "net") or len(arguments) == 1
        else "-"
    )
    parts = [joiner.join(map(str, a)) if isinstance(a, list) else str(a) for a in arguments]
    return ", ".join(parts).replace("classes", "cross-entropy")


def amount(figure, unit):
    scales = {"s": {"s": 1, "ms": 1e-3, "µs": 1e-6}, "B": {"MB": 1e6, "kB": 1e3, "B": 1}}[unit]
    name = next((name for name, scale in scales.items() if figure >= scale), [*scales][-1])
    return f"{rounded(figure / scales[name])} {name}"


def rounded(x):
    return f"{x:,.0f}" if x >= 100 else f"{x:.3g}"


def verdict(section, rows):
    ratios = [row.ratio for row in rows]
    mean, least = geometric_mean(ratios), min(ratios)
    text = f"{rounded(mean)}x" + (f", least {rounded(least)}x" if len(rows) > 1 else "")
    missed = mean < (section.mean or 0) or least < (section.least or 0)
    return text + (" **(missed)**" if missed else "")


def tables(measured, growth):
    summary = ["| Work | Against | Target | Examples | Second set |", "|---|---|---|---|---|"]
    limits = ["| Work | Limit | Measured |", "|---|---|---|"]
    details = ["| Work | Workload | glassgrad | Peer | Ratio |", "|---|---|---|---|---|"]
    for section, examples, second in measured:
        for row, limit in zip(examples, section.limits, strict=False):
            title = section.title + (f" ({describe(row.arguments)})" if row.arguments else "")
            missed = " **(missed)**" if row.ours > limit else ""
            limits.append(f"| {title} | {amount(limit, 's')} | {amount(row.ours, 's')}{missed} |")
        if not section.peers:
            continue
        against = " or ".join(NAMES.get(engine, "itself") for engine in section.peers)
        goals = {"mean": section.mean, "least": section.least}
        target = ", ".join(f"{name} {rounded(goal)}x" for name, goal in goals.items() if goal)
        verdicts = [verdict(section, rows) if rows else "" for rows in (examples, second)]
        summary.append(f"| {section.title} | {against} | {target} | {' | '.join(verdicts)} |")
        for i, row in enumerate(examples + second):
            peers = ", ".join(
                f"{NAMES.get(engine, '')} {amount(figure, section.unit)}".strip()
                for engine, figure in row.peers.items()
            )
            workload = describe(row.arguments) + (" †" if i >= len(examples) else "")
            cells = ["" if i else section.title, workload, amount(row.ours, section.unit), peers]
            details.append(f"| {' | '.join(cells)} | {rounded(row.ratio)}x |")
    for title, factor in growth.items():
        missed = " **(missed)**" if factor > 13 else ""
        limits.append(f"| Ten times the work: {title} | 13x | {rounded(factor)}x{missed} |")
    parts = {"Ratios": summary, "Limits": limits, "Each workload": details}
    return "\n\n".join(f"## {title}\n\n" + "\n".join(rows) for title, rows in parts.items())


def machine():
    from llvmlite import binding
    from threadpoolctl import threadpool_info

    cpuinfo = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    processor = f"{found[1] if found else platform.processor()} ({binding.get_host_cpu_name()})"
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "llvmlite", *LIBRARIES))
    system = f"{platform.system()}, Python {platform.python_version()}"
    blas = [f"{x['internal_api']} ({x.get('architecture')})" for x in threadpool_info()]
    return f"{processor}, {os.cpu_count()} cores, {system}; {libraries}; {', '.join(blas)}."


def chart(measured):
    from matplotlib.figure import Figure

    shown = [m for m in measured if NAMES.keys() & m[0].peers.keys() and m[0].unit == "s"][::-1]
    figure = Figure(figsize=(10.5, 0.38 * len(shown) + 1.2), layout="constrained")
    axes = figure.subplots()
    for y, (_, examples, second) in enumerate(shown):
        for rows, style in (
            (examples, {"marker": "o", "color": "#0072b2", "label": "examples"}),
            (second, {"marker": "D", "color": "#e69f00", "label": "second set", "s": 22}),
        ):
            axes.scatter(
                [row.ratio for row in rows], [y] * len(rows), zorder=3, alpha=0.85, **style
            )
    labels = [f"{s.title} / {' or '.join(NAMES[p] for p in s.peers)}" for s, _, _ in shown]
    axes.set(yticks=range(len(shown)), yticklabels=labels, xscale="log")
    axes.set_xlabel("the peer's time over ours (right of the line, glassgrad is faster)")
    axes.xaxis.set_major_formatter(lambda x, _: f"{x:,g}x")
    axes.axvline(1, color="black", linewidth=1)
    axes.grid(color="#e5e5e5")
    axes.legend(*(items[:2] for items in axes.get_legend_handles_labels()), loc="lower right")
    figure.savefig(DOCS / "speed.png", dpi=110)


def write(text, measured):
    page = DOCS / "speed.md"
    introduction = page.read_text(encoding="utf-8").partition(MARK)[0]
    page.write_text(
        f"{introduction}{MARK}\n\nMeasured on: {machine()}\n\n{text}\n", encoding="utf-8"
    )
    chart(measured)
