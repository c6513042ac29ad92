"""The wheel leaves PyPI's `autograd` alone, and either import line finds our packages."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    builder = WheelBuilder(str(Path(__file__).parent.parent))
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
