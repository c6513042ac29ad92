"""The wheel asks only for what each platform has, and leaves PyPI's `autograd` alone. Either import
line finds our packages."""

import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    builder = WheelBuilder(str(ROOT))
    (path,) = builder.build(directory=str(tmp_path_factory.mktemp("dist")), versions=["standard"])
    with zipfile.ZipFile(path) as archive:
        yield archive


@pytest.fixture
def run(wheel, tmp_path):
    """Run a script where site-packages holds the wheel, and perhaps another autograd."""
    wheel.extractall(tmp_path / "site")
    libraries = str(Path(pytest.__file__).parent.parent)

    def run(script, beside_another):
        if beside_another:
            (tmp_path / "site/autograd").mkdir(exist_ok=True)
            (tmp_path / "site/autograd/__init__.py").write_text("theirs = True")
        start = f"import site, sys; site.addsitedir('site'); sys.path.append({libraries!r})\n"
        command = [sys.executable, "-I", "-S", "-c", start + script]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run


def test_contents(wheel):
    names = wheel.namelist()
    top = {name.split("/")[0] for name in names if ".dist-info" not in name}
    assert top == {"glassgrad.py", "glassgrad.pth", "glassgrad_packages"}
    assert {f"glassgrad_packages/{p}/py.typed" for p in ("autograd", "nn")} <= set(names)
    assert any(name.endswith(".js") for name in names)


@pytest.mark.parametrize(
    ("script", "beside_another"),
    [
        (
            "import autograd, nn, glassgrad; assert autograd.Value is glassgrad.autograd.Value",
            False,
        ),
        (
            "from glassgrad import autograd as ag, nn; import autograd; assert autograd is ag",
            True,
        ),
        ("import nn; nn.Linear(1, 1)", True),
        ("import autograd; assert autograd.theirs", True),
    ],
)
def test_imports(run, script, beside_another):
    done = run(script, beside_another)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("ours", ["nn", "glassgrad"])
def test_when_the_other_is_already_imported_the_error_says_what_to_write(run, ours):
    assert "from glassgrad import autograd, nn" in run(f"import autograd, {ours}", True).stderr


def required(monkeypatch, extra, system="linux", machine="x86_64", python="3.13", gil=True):
    """The versions of each package that pip would accept for `glassgrad[extra]` there."""
    monkeypatch.setitem(sysconfig.get_config_vars(), "Py_GIL_DISABLED", int(not gil))
    core = WheelBuilder(str(ROOT)).metadata.core
    there = {"sys_platform": system, "platform_machine": machine, "python_version": python}
    asked = map(Requirement, [*core.dependencies, *core.optional_dependencies[extra]])
    return {x.name: x.specifier for x in asked if x.marker is None or x.marker.evaluate(there)}


@pytest.mark.parametrize(
    ("platform", "with_wheels"),
    [
        (("linux", "x86_64"), {"pygraphviz", "llvmlite"}),
        (("linux", "aarch64"), {"pygraphviz", "llvmlite"}),
        (("linux", "x86_64", "3.14", False), {"llvmlite"}),
        (("darwin", "arm64", "3.11"), {"pygraphviz", "llvmlite"}),
        (("darwin", "x86_64", "3.13"), {"pygraphviz", "llvmlite"}),
        (("darwin", "x86_64", "3.14"), {"pygraphviz"}),
        (("win32", "AMD64"), {"pygraphviz", "llvmlite"}),
        (("win32", "ARM64", "3.13"), {"llvmlite"}),
        (("win32", "ARM64", "3.12"), set()),
        (("emscripten", "wasm32"), set()),
    ],
    ids=str,
)
def test_nothing_is_required_where_it_has_no_wheel(platform, with_wheels, monkeypatch):
    names = required(monkeypatch, "notebooks", *platform).keys()
    assert names & {"pygraphviz", "llvmlite"} == with_wheels and "numpy" in names


def test_an_intel_mac_gets_the_last_llvmlite_that_was_built_for_it(monkeypatch):
    versions = required(monkeypatch, "jit", "darwin", "x86_64")["llvmlite"]
    assert "0.45.1" in versions and "0.46.0" not in versions


def test_the_notebooks_extra_leaves_colab_as_it_is(monkeypatch):
    versions = required(monkeypatch, "notebooks")
    assert "0.44.0" in versions["llvmlite"] and "2.1.3" in versions["numpy"]
    assert "jupyterlab" not in versions and "jupyterlab" in required(monkeypatch, "all")


@pytest.mark.parametrize(
    "line",
    [
        "from glassgrad import autograd as ag, nn",
        "from glassgrad import nn, autograd as ag",
        "import glassgrad.nn.optim, glassgrad.autograd as ag; nn = glassgrad.nn",
    ],
)
def test_a_clone_that_was_never_installed_gives_one_engine(line, tmp_path):
    for folder in ("autograd", "nn", "distribution"):
        shutil.copytree(ROOT / folder, tmp_path / "glassgrad" / folder)
    script = f"""
import sys
sys.path.append({str(Path(pytest.__file__).parent.parent)!r})
import numpy
sys.path[-1] = '.'  # so that no installed glassgrad is found
{line}
assert isinstance(nn.Linear(1, 1).weight, ag.Tensor)
assert (ag.__name__, nn.__name__) == ('autograd', 'nn')  # the names that pickles hold
"""
    command = [sys.executable, "-I", "-S", "-c", script]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
