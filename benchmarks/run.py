"""Times glassgrad beside its peers, and checks that their results agree.

python benchmarks/run.py            everything; rewrites the table and the chart in docs/
python benchmarks/run.py "loss"     the sections whose titles match; prints only
"""

import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import report
from table import GROWTH, SECTIONS

ROUNDS = 5  # each engine runs this often, in turn with the others, and its best round counts


def measure(wanted, rounds):
    """{(engine, kind, arguments): (figure, numbers to check)}, one process for each engine."""
    cases = defaultdict(dict)
    for engine, kind, arguments in wanted:
        cases[engine][engine, kind, str(arguments)] = kind, arguments
    found = defaultdict(list)
    for _ in range(rounds):
        for engine, its_cases in cases.items():
            print(f"measuring {engine}", file=sys.stderr)
            command = [sys.executable, Path(__file__).with_name("measure.py"), engine]
            output = subprocess.check_output(
                command, input=json.dumps([*its_cases.values()]), text=True
            )
            for key, result in zip(its_cases, json.loads(output), strict=True):
                found[key].append(result)
    return {key: (min(r[0] for r in runs), runs[0][1]) for key, runs in found.items()}


def rows_of(section, workloads, results):
    rows = []
    for arguments in workloads:
        ours, our_numbers = results["glassgrad", section.ours, str(arguments)]
        peers = {}
        for engine, kind in section.peers.items():
            peers[engine], numbers = results[engine, kind, str(arguments)]
            if numbers and our_numbers:
                narrow = "float32" in arguments or section.ours.startswith("model")
                rounding = 1e-4 if narrow else 1e-9
                about = f"{section.title} {arguments}: we disagree with {engine}"
                np.testing.assert_allclose(our_numbers, numbers, rounding, err_msg=about)
        rows.append(report.Row(arguments, ours, peers))
    return rows


def main(pattern=None):
    sections = [s for s in SECTIONS if re.search(pattern or "", s.title)]
    growth = GROWTH if re.search(pattern or "", "Growth") else []
    wanted = [("glassgrad", kind, size) for _, kind, *sizes in growth for size in sizes]
    slow = []
    for section in sections:
        for engine, kind in [("glassgrad", section.ours), *section.peers.items()]:
            cases = [(engine, kind, case) for case in (*section.examples, *section.second)]
            (slow if section.once else wanted).extend(cases)
    results = measure(wanted, 1 if pattern else ROUNDS) | measure(slow, 1)

    measured = [
        (s, rows_of(s, s.examples, results), rows_of(s, s.second, results)) for s in sections
    ]
    factors = {
        title: results["glassgrad", kind, str(large)][0] / results["glassgrad", kind, str(small)][0]
        for title, kind, small, large in growth
    }
    text = report.tables(measured, factors)
    print(text)
    if pattern is None:
        report.write(text, measured)


if __name__ == "__main__":
    main(*sys.argv[1:])
