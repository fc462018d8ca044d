import pytest

from gpusleuth.testlog.masking import mask


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("/a/b/fft.cpp:57: Failure\nerror 0.04", "/my tmp/é/x.cu:1204: Failure error -3e-05"),
        ("src/a.cpp:3:14: error: no member 'x'", "../b.cpp:90:2: error: no member 'x'"),
        ("fault on address 0x7f3c51a00000", "fault on address (nil)"),
        ("plan 72x63x34 took 12ms, 4.39 GiB", "plan 94x104x38 took 3 ms, 20MiB"),
        ("from build/libsolver.so.1.9.3", "from build/libsolver.so.2"),
        ("torch 2.5.0+git1a2b3c4 on rocm6.2", "torch 2.6.0.dev20250101+cu124 on rocm6.3.1"),
        ("needs v1.9rc1 or 19.0.0git", "needs v2.0 or 20.1.8"),
        ("got {1, 2, 3}", "got {0.5}"),
        ("bash: line 1:  47 Aborted      (core dumped) ./t --seed 3", "Aborted"),
        ("cannot open '/tmp/tmp1x_y/a b'", "cannot open '/home/c'"),
    ],
)
def test_one_failure_gives_one_text(one, other):
    assert mask(one) == mask(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("sum<float32> is off", "sum<float64> is off"),
        ("a/b is 3", "a/c is 3"),
        ("error is nan", "error is 0.5"),
        ("SIGSEGV", "SIGABRT"),
        ("missing.h: No such file", "other.h: No such file"),
    ],
)
def test_different_failures_stay_apart(one, other):
    assert mask(one) != mask(other)
