import platform

import pytest

from autograd.compiler import native

OLDER_X86 = {"avx2": ("haswell", "+avx,+avx2,+fma"), "sse2": ("x86-64", "")}


@pytest.fixture(params=["host", *OLDER_X86])
def processor(request, monkeypatch):
    """Generate code for this processor, and for older ones whose code it can run."""
    if request.param != "host":
        if (
            platform.machine() not in ("x86_64", "AMD64")
            or "+avx2" not in native.processor().features
        ):
            pytest.skip("needs an x86 processor with AVX2")
        target = native.Processor(*OLDER_X86[request.param])
        monkeypatch.setattr(native, "processor", lambda: target)
