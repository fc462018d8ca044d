import pytest
from review.pulls import FILE, LICENCE, Pull, found, rules
from support import GitRepo

GUARD = "#ifndef A_H\n#define A_H\nint a();\n#endif\n"
PY_LICENCE = LICENCE.replace("//", "#")
OPS = "mlir/include/Ops.td"
E2E = "mlir/test/e2e/CMakeLists.txt"


def flagged(repo, files, base=None):
    pull = Pull(repo, base)
    pull.commit("Add files", files)
    return {(rule, path) for rule, path, _ in found(pull.review())}


def test_licence_header(repo):
    good = {
        "crlf.cpp": "\ufeff" + LICENCE.replace("\n", "\r\n"),
        "block.cpp": "/*\n" + LICENCE.replace("//", " *") + " */\n",
        "wrapped.cpp": LICENCE.replace("License v2", "License\n// v2"),
        "script.py": "#!/usr/bin/env python3\n\n" + PY_LICENCE,
        "__init__.py": "",
        "notes.txt": "none\n",
    }
    bad = {
        "none.py": "x = 1\n",
        "llvm.cpp": LICENCE.replace("MLIR", "LLVM"),
        "spdx.cpp": LICENCE.replace(" WITH LLVM-exception", ""),
        "more.cpp": LICENCE.replace("exception\n", "exception OR MIT\n"),
        "late.cpp": "int a;\n" + LICENCE,
        "copyright.cpp": "// Copyright 2026 Example\n" + LICENCE,
    }
    assert flagged(repo, good | bad) == {("license-header", path) for path in bad}


def test_header_guard(repo):
    good = {"a.h": GUARD, "once.h": "#pragma once\nint a();\n", "old.h": "int a();\nint b();\n"}
    good["defined.h"] = GUARD.replace("ifndef A_H", "if !defined(A_H)")
    bad = {
        "none.h": "int a();\n",
        "typo.h": GUARD.replace("define A_H", "define B_H"),
        "default.h": "#ifndef N\n#define N 1\n#endif\nint a();\n",
        "lost.h": "int a();\n",
    }
    base = {"old.h": LICENCE + "int a();\n", "lost.h": LICENCE + GUARD}
    files = {path: LICENCE + text for path, text in (good | bad).items()}
    assert flagged(repo, files, base) == {("header-guard", path) for path in bad}


def test_generated_and_stray_files_get_one_finding_each(repo):
    generated = [
        "a/b.pyc",
        ".x.cpp.swp",
        "t.pftrace",
        ".rocprofv3/a",
        "x/att_dump/b",
        "build/a.cpp",
    ]
    files = dict.fromkeys(generated, "throw ") | {"a/b.pyc": b"\0\1", "docs/build/a.md": "fine\n"}
    files |= {"a.cpp.orig": "x\n", "key.sh": f"T=ghp_{'aB3' * 12}\n", "old.pyc": None}
    assert flagged(repo, files, {"old.pyc": b"\0"}) == {
        *(("generated-file", path) for path in generated),
        ("stray-content", "a.cpp.orig"),
        ("stray-content", "key.sh"),
    }


def test_text_rules_know_each_language(repo):
    files = {
        "a.py": PY_LICENCE + 'x = "# TODO"\n"""\nTODO\n"""\n',
        "b.py": PY_LICENCE + "x = 1  # TODO: later\n",
        "CMakeLists.txt": "# TODO\n",
        "a.md": "TODO: a break  \nend\n",
        "b.md": "blank \nend",
        "a.patch": " \n",
    }
    assert flagged(repo, files) == {
        ("todo-issue", "b.py"),
        ("todo-issue", "CMakeLists.txt"),
        ("trailing-whitespace", "b.md"),
        ("final-newline", "b.md"),
    }


def test_test_conventions(repo):
    files = {
        "fusion_a_with_host.mlir": "x\n",
        "mlir/test/fusion_b_with_host.mlir": "// RUN: opt %s\n",
        "ci/a.sh": "bash tests.sh\n",
        "ci/b.yml": "  run: ./tests.sh -v\n",
        "ci/c.sh": "# bash tests.sh\nbash run_tests.sh\n./unit-tests.sh\nsh other/tests.sh\n",
        "mlir/test/none.mlir": "func.func @f()\n",
        "mlir/test/Inputs/data.mlir": "func.func @g()\n",
        "mlir/test/e2e/Gemm.toml": "a = 1\n",
        "mlir/test/e2e/Conv.toml": "b = 1\n",
        E2E: "set(CONFIGS\n  Conv\n  GemmLarge\n  # Gemm\n)\n",
    }
    assert flagged(repo, files) == {
        ("stale-test-convention", "fusion_a_with_host.mlir"),
        ("stale-test-convention", "ci/a.sh"),
        ("stale-test-convention", "ci/b.yml"),
        ("lit-run-line", "mlir/test/none.mlir"),
        ("e2e-toml-registered", "mlir/test/e2e/Gemm.toml"),
    }


def test_cmake_targets_use_the_wrappers(repo):
    pull = Pull(repo)
    text = (
        "add_library(A a.cpp)\nadd_library(B ALIAS A)\n# add_executable(c)\nadd_rocmlir_tool(d)\n"
    )
    pull.commit("Build", {"mlir/lib/CMakeLists.txt": text})
    result = pull.review()
    assert found(result) == [("cmake-wrapper", "mlir/lib/CMakeLists.txt", 1)]
    assert rules(result.candidates) == ["fat-library-deps"]
    assert not pull.review(rules="mechanical").findings


def test_new_ops_need_a_verifier(repo):
    pull = Pull(repo, {OPS: 'def Rock_OldOp : Rock_Op<"old">;\n'})
    ops = """def Rock_OldOp : Rock_Op<"old", [Pure]>;
def Rock_BareOp : Rock_Op<"bare"> {
  let description = [{ It's "odd { here. }];
  // let hasVerifier = 1;
}
def Rock_UnwrittenOp : Rock_Op<"unwritten"> { let hasVerifier = 1; }
def Rock_GoodOp :
    Rock_Op<"good", [AllTypesMatch<["a", "b"]>]>, Arguments<(ins I32:$a)> {
  let hasVerifier = 1;
}
class Rock_Checked<string name> : Rock_Op<name> { let hasVerifier = 1; }
def Rock_HeirOp : Rock_Checked<"heir">;
let hasVerifier = 1 in {
def Rock_LetOp : Rock_Op<"let">;
}
def Rock_AfterOp : Rock_Op<"after">;
def Rock_KindAttr : Rock_Attr<"Kind">;
def Rock_Iface : OpInterface<"Iface">;
"""
    written = "".join(f"LogicalResult {op}Op::verify() {{}}\n" for op in ("Good", "Heir", "Let"))
    pull.commit("Add ops", {OPS: ops, FILE: LICENCE + written + "// UnwrittenOp::verify()\n"})
    result = pull.review()
    assert found(result) == [("op-verifier", OPS, line) for line in (2, 6, 16)]
    assert set(rules(result.candidates)) == {"new-pass-tests"}


def test_heuristics_are_notes_that_leave_the_verdict_alone(repo):
    pull = Pull(repo)
    test = "// RUN: opt %s | FileCheck %s --check-prefix=A\n// expected-error {{no}}\n"
    pull.commit("Add", {"mlir/test/a.mlir": test, "mlir/lib/CAPI/a.txt": "x\n"})
    result = pull.review()
    assert rules(result.candidates) == ["lit-checks", "lit-checks", "migraphx-impact"]
    assert result.answer.verdict == "APPROVE"
    assert "[migraphx-impact]" in result.answer.summary


@pytest.fixture(scope="module")
def shared_change(tmp_path_factory):

    pull = Pull(GitRepo(tmp_path_factory.mktemp("shared") / "repo"))
    pull.commit(
        "Tune", {"mlir/lib/Dialect/Rock/a.txt": "a\n", "mlir/utils/performance/b.txt": "b\n"}
    )
    return pull


@pytest.mark.parametrize(
    ("description", "is_note"),
    [
        ("See ROCm/rocMLIR#12.", True),
        ("Back-port not needed, as the\r\npass is new here.", True),
        ("This depends on Triton-only changes.", True),
        ("Intentional divergence: the tile logic differs.", True),
        ("## rocMLIR back-port\n\nNot applicable: the file was split there.", True),
        ("rocMLIR doesn't have this file.", True),
        ("", False),
        ("Follows https://github.com/ROCm/rocmlirTriton/pull/3. No functional change.", False),
        ("See https://github.com/ROCm/rocMLIR/issues/3", False),
        ("rocmlir-gen no longer crashes.", False),
        ("<!-- Link the rocMLIR PR or say why not -->\n- [ ] No back-port needed", False),
        ("TODO: back-port to rocMLIR, not done.", False),
        ("Tested with the rocMLIR nightly configs, no regressions.", False),
        ("I do not know whether it needs a back-port.", False),
        ("This file was removed in rocMLIR.", True),
        ("Tested like rocMLIR does. Nothing else changes.", False),
    ],
)
def test_backport_note(shared_change, description, is_note):
    assert rules(shared_change.review(description).findings) == (
        [] if is_note else ["backport-note"]
    )


def test_the_backport_finding_lists_every_shared_path(shared_change):
    (comment,) = shared_change.review().answer.inline_comments
    assert "Rock/a.txt" in comment.body
    assert "performance/b.txt" in comment.body


def test_without_a_description_its_rules_are_not_judged(shared_change):
    result = shared_change.review(None)
    assert not result.findings
    assert "backport-note" in [rule.id for rule in result.unjudged]
    assert "No description" in result.answer.summary


def test_only_the_triton_part_of_a_mixed_file_is_exempt(repo):
    path = "mlir/lib/Dialect/Rock/Pipelines/Pipelines.cpp"
    text = "void buildTritonPipeline() {\n%s}\n\nvoid buildKernelPipeline() {\n%s}\n"
    pull = Pull(repo, {path: text % ("", "")})
    pull.commit("Triton", {path: text % ("  add();\n", ""), "cmake/triton.cmake": "x()\n"})
    assert not pull.review().findings
    pull.commit("Kernel", {path: text % ("  add();\n", "  add();\n")})
    assert rules(pull.review().findings) == ["backport-note"]
