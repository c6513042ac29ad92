"""The README, the pages under docs/ and the notebooks run, and their links lead somewhere."""

import doctest
import importlib
import re
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest

import autograd as ag
import nn

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


def code_of(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", [*filter(code_of, PAGES)], ids=lambda page: page.name)
def test_code_blocks_run(page, tmp_path):
    script = tmp_path / "page.py"
    script.write_text("\n".join(code_of(page)), encoding="utf-8")
    if re.search(r"^import torch", script.read_text(encoding="utf-8"), re.M):
        pytest.importorskip("torch")
    command = [sys.executable, "-X", "utf8", script]  # on Windows, a pipe would have no ∂ or σ
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_is_stored_with_outputs_and_runs(path, tmp_path):
    assert path.stat().st_size < 1_000_000
    notebook = nbformat.read(path, as_version=4)
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()


def test_each_exercise_starts_wrong_and_its_folded_answer_is_right():
    cells = nbformat.read(ROOT / "notebooks" / "7-backward-by-hand.ipynb", as_version=4).cells
    names, checks, solved = {}, [], 0
    for cell in cells:
        if cell.cell_type == "code":
            exec(cell.source, names)
            checks += re.findall(r"^report = .*", cell.source, re.M)
        elif "<summary>Answer" in cell.source:
            assert not names["report"].ok
            (answer,) = re.findall(r"```python\n(.*?)```", cell.source, re.S)
            exec(answer + checks[-1], names)
            assert names["report"].ok
            solved += 1
    assert solved == 4 and names["error"].item() < 1e-3


@pytest.mark.parametrize("package", [ag, ag.fused, ag.composed, nn, nn.optim, nn.scalar])
def test_public_names_have_docstrings(package):
    assert [name for name in package.__all__ if not getattr(package, name).__doc__] == []


WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for package in ("autograd", "nn")
    for path in sorted((ROOT / package).rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_the_examples_in_docstrings(module):
    failed, attempted = doctest.testmod(importlib.import_module(module))
    assert attempted and not failed
