"""Where pygraphviz is missing or broken, the error says so, and the DOT is still there."""

import os
import subprocess
import sys

import pytest

import autograd as ag


def test_when_it_is_missing_no_process_is_started(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    monkeypatch.setattr(subprocess, "Popen", None)  # as in Pyodide, where none can be
    picture = ag.draw(ag.Value(2.0, label="weight") * 3)
    assert "weight" in picture.source
    with pytest.raises(ImportError, match=r"pygraphviz, which is not installed.*\.source") as error:
        picture.svg  # noqa: B018
    assert "Narrow it" not in str(error.value)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("import _a_part_of_it", "_a_part_of_it"),
        ("raise ImportError('libX11.so.6: cannot open\\nshared object file')", "libX11.so.6"),
        ("raise OSError('a DLL is missing')", "a DLL is missing"),
    ],
)
def test_when_it_does_not_load_the_cause_is_given(script, cause, tmp_path, monkeypatch):
    (tmp_path / "pygraphviz.py").write_text(script)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with pytest.raises(ImportError, match=f"pygraphviz did not load .*{cause}") as error:
        ag.draw(ag.Value(2.0) * 3).svg  # noqa: B018
    assert "Narrow it" not in str(error.value)
