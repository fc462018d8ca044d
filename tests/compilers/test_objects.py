"""`bisect objects`, on real build folders."""

import subprocess

import msgspec
import pytest
from compiler_cases import (
    CALLER,
    GENERAL_PROOF,
    MISCOMPILED,
    cmake_build,
    cmake_project,
    links_of,
    outcomes_of,
)
from support import gpusleuth, write_files

from gpusleuth import api
from gpusleuth.bisect.compiler_searches import objects_settings
from gpusleuth.spaces.kinds import space_for
from gpusleuth.spaces.objects import built_in_paths, mixing
from gpusleuth.spaces.objects.builds import Build

pytestmark = pytest.mark.needs("cmake", "ninja")
#: Tracing is tested elsewhere, and doubles the time.
UNTRACED = {"skip_checks": ["shared-files"]}


def contents_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def status_of_mix(space, sources, folder):
    chosen = [item for item in space.items if item.endswith(tuple(sources))]
    mix = msgspec.json.decode(space.setup_with(chosen).values["mix"], type=mixing.Mix)
    mixing.Mixer(mix, str(folder), ()).run()
    return subprocess.run([folder / "app"]).returncode


def ninja_build(folder, sources, flags="", libraries=""):
    """By hand and with relative paths, as Meson writes them. The link has a response file."""
    objects = {f"{name}.o": f"../{folder.name}-src/{name}" for name in sources if name[-2:] != ".h"}
    rules = (
        f"rule cc\n command = gcc {flags} -MD -MF $out.d -c $in -o $out\n depfile = $out.d\n"
        f"rule link\n command = gcc @app.rsp -o $out {libraries}\n"
        " rspfile = app.rsp\n rspfile_content = $in\n"
    )
    edges = "".join(f"build {out}: cc {source}\n" for out, source in objects.items())
    write_files(folder.with_name(f"{folder.name}-src"), sources)
    write_files(folder, {"build.ninja": f"{rules}{edges}build app: link {' '.join(objects)}\n"})
    subprocess.run(["ninja", "-j1", "-C", folder], check=True, capture_output=True)
    return folder


@pytest.mark.needs("clang-19", "make")
def test_two_compilers_lead_to_the_file_and_then_the_pass(tmp_path):
    targets = """
        add_library(parts SHARED one.c)
        add_library(edge STATIC edge.c)
        add_executable(app main.c)
        target_link_libraries(app parts edge)
        add_custom_command(TARGET app POST_BUILD COMMAND cp app ${CMAKE_SOURCE_DIR}/copy)
        file(GENERATE OUTPUT check.sh CONTENT $<TARGET_FILE:app>)
    """
    files = {"one.c": "int one(void) { return 1; }", "edge.c": MISCOMPILED, "main.c": CALLER}
    source = cmake_project(tmp_path / "my source", targets, files)
    for name, compiler in (("my build", "gcc"), ("my build-bad", "clang-19")):
        options = (f"-DCMAKE_C_COMPILER={compiler}", "-DCMAKE_C_FLAGS=-O2")
        cmake_build(source, tmp_path / name, *options, generator="Unix Makefiles")
    before = contents_of(tmp_path)
    test = 'exec "$(cat {build}/check.sh)"'
    words = ["objects", "my build", "my build-bad", "--test", test, "--skip-check", "shared-files"]
    result = gpusleuth("bisect", *words, "--json", cwd=tmp_path).json
    file, found = result["chain"]
    assert (result["status"], file["kind"], file["name"]) == ("found", "object", "edge.c")
    assert (found["name"], found["unit"]) == ("ConstraintEliminationPass", "is_past_edge")
    assert found["relation"] == "causes"
    texts = {each["title"].partition(" (")[0]: each["text"] for each in found["attachments"]}
    assert "gcc" in texts["Compiler versions"] and "clang version 19" in texts["Compiler versions"]
    assert "icmp" in texts["What the pass changed"]
    assert texts["Flags that were seen to avoid it"].endswith("constraint-elimination=false")
    assert any("cp for app" in warning for warning in result["warnings"])
    assert "--build" not in result["command"]
    assert contents_of(tmp_path) == before


def test_a_guilty_pair_is_found_though_a_commit_adds_and_drops_files(tmp_path):
    main = "int a(void), b(void), c(void);\nint main(void) { c(); return a() && b(); }"
    good = {f"{name}.c": f"int {name}(void) {{ return 0; }}" for name in ("a", "b", "c", "gone")}
    bad = {name: text.replace("0", "1") for name, text in good.items() if name != "gone.c"}
    bad |= {"c.c": "int added(void);\nint c(void) { return added(); }"}
    bad |= {"added.c": "int added(void) { return 0; }"}
    builds = [ninja_build(tmp_path / n, s | {"main.c": main}) for n, s in (("g", good), ("b", bad))]
    result = api.bisect_objects(*builds, repo=tmp_path, test="{build}/app", **UNTRACED)
    assert links_of(result) == [("object", "a.c"), ("object", "b.c")]
    assert outcomes_of(result)["revert"] == "passed"


def test_an_object_is_not_blamed_for_a_layout_that_the_others_do_not_share(tmp_path):
    good = {
        "p.h": "struct P { int a, b, pad; };",
        "fill.c": '#include "p.h"\nvoid fill(struct P *p) { p->a = 1; p->b = 2; p->pad = 0; }',
        "sum.c": '#include "p.h"\nint sum(struct P *p) { return p->a + p->b; }',
        "scale.c": "int scale(int x) { return 2 * x; }",
        "main.c": "void fill(int *);\nint sum(int *), scale(int), p[3];\n"
        "int main(void) { fill(p); return scale(sum(p)) != 6; }",
    }
    bad = good | {
        "p.h": "struct P { int pad, a, b; };",
        "scale.c": "int scale(int x) {return 3*x;}",
    }
    builds = ninja_build(tmp_path / "good", good), ninja_build(tmp_path / "bad", bad)
    result = api.bisect_objects(*builds, repo=tmp_path, test="{build}/app", **UNTRACED)
    assert links_of(result) == [("object", "scale.c")]
    assert any("two versions of" in warning and "p.h" in warning for warning in result.warnings)


def test_blame_that_follows_link_order_names_the_header_and_the_flag(tmp_path):
    sources = {
        "scale.h": "inline int one() { return 1; }\ntemplate<class T> T scale(T x) {return x*K;}",
        "first.cpp": '#include "scale.h"\nint unused() { return one() + scale(2); }',
        "main.cpp": '#include "scale.h"\nint main() { return scale(one()) != 2; }',
    }
    good = ninja_build(tmp_path / "good", sources, "-DK=2 -fwrapv")
    bad = ninja_build(tmp_path / "bad", sources, "-Wall -DK=3")
    skipped = [*GENERAL_PROOF, "revert"]
    result = api.bisect_objects(good, bad, repo=tmp_path, test="{build}/app", skip_checks=skipped)
    assert links_of(result) == [("object", "first.cpp"), ("flag", "-DK=3")]
    assert result.chain[1].before == "-DK=2"
    (warning,) = (warning for warning in result.warnings if "link order" in warning)
    assert "scale<int>" in warning and "bad-src/scale.h" in warning


def test_a_test_that_loads_the_users_library_gives_no_culprit(tmp_path):
    targets = "add_library(v SHARED v.c)\nadd_executable(app main.c)\ntarget_link_libraries(app v)"
    files = {
        "v.c": "int v(void) { return V; }",
        "main.c": "int v(void);\nint main() { return v(); }",
    }
    source = cmake_project(tmp_path / "source", targets, files)
    good, bad = (cmake_build(source, tmp_path / f"b{v}", f"-DCMAKE_C_FLAGS=-DV={v}") for v in "01")
    test = f"LD_LIBRARY_PATH={good} {{build}}/app"
    result = api.bisect_objects(good, bad, repo=tmp_path, test=test, **UNTRACED)
    assert (result.status, result.chain) == ("no-tests", ())
    assert "not the library that was just built" in result.reason


def test_a_program_whose_path_is_compiled_in_is_taken_from_the_mix(tmp_path):
    targets = """
        add_executable(tool tool.c)
        add_executable(app main.c)
        target_compile_definitions(app PRIVATE TOOL="$<TARGET_FILE:tool>")
    """
    files = {
        "tool.c": "int main(void) { return V; }",
        "main.c": "int system(const char *);\nint main(void) { return !!system(TOOL); }",
    }
    source = cmake_project(tmp_path / "source", targets, files)
    good, bad = (cmake_build(source, tmp_path / f"b{v}", f"-DCMAKE_C_FLAGS=-DV={v}") for v in "01")
    assert built_in_paths.paths_in(Build(bad), "CMakeFiles/app.dir/main.c.o") == {f"{bad}/tool"}
    space = space_for(objects_settings(good, bad, tmp_path, {"test": "{build}/app"}))
    assert [status_of_mix(space, [name], tmp_path / name) for name in files] == [1, 0]


def test_objects_that_the_good_build_cannot_link_are_linked_as_the_bad_one_does(tmp_path):
    main = "double cbrt(double);\nvolatile double x = 8;\nint main(void) { return VALUE; }"
    good = ninja_build(tmp_path / "good", {"main.c": main}, "-DVALUE=0")
    bad = ninja_build(tmp_path / "bad", {"main.c": main}, "'-DVALUE=cbrt(x)'", libraries="-lm")
    space = space_for(objects_settings(good, bad, tmp_path, {"test": "{build}/app"}))
    (instead,) = space.searches_instead("unbuildable")
    assert status_of_mix(space_for(instead), ["main.c"], tmp_path / "mix") == 2
    assert not space_for(instead).searches_instead("unbuildable")


@pytest.mark.parametrize("option", ["-Wl,-Map={}", "-Wl,-Map,{}", "-Xlinker -Map -Xlinker {}"])
def test_a_map_file_outside_the_build_folder_is_not_written_by_a_mix(tmp_path, option):
    users_map, exported = tmp_path / "app.map", tmp_path / "exported"
    exported.write_text("{ global: main; };")
    options = f"{option.format(users_map)} -Wl,--version-script={exported}"
    good, bad = (
        ninja_build(tmp_path / name, {"main.c": f"int main(void) {{ return {n}; }}"}, "", options)
        for n, name in enumerate(["good", "bad"])
    )
    users_map.write_text("The user's map.")
    space = space_for(objects_settings(good, bad, tmp_path, {"test": "{build}/app"}))
    assert status_of_mix(space, ["main.c"], tmp_path / "mix") == 1
    assert users_map.read_text() == "The user's map."


def test_folders_that_cannot_be_mixed_are_refused_and_lto_is_announced(tmp_path):
    main = {"main.c": "int main(void) { return 0; }"}
    good, same = (ninja_build(tmp_path / name, main) for name in ("good", "same"))
    other = ninja_build(tmp_path / "other", {"tool.c": main["main.c"]})
    lto = ninja_build(tmp_path / "lto", main, "-flto")
    for bad, test, problem in (
        (other, "{build}/app", "different projects"),
        (same, "{build}/app", "Every object is the same"),
        (good, "{build}/app", "Both folders"),
        (tmp_path, "{build}/app", "no build folder"),
        (lto, "lto/app", "No command has {build}"),
    ):
        with pytest.raises(api.InputError, match=problem):
            api.bisect_objects(good, bad, repo=tmp_path, test=test)
    plan = api.bisect_objects(good, lto, repo=tmp_path, test="{build}/app", dry_run=True)
    assert "With LTO" in plan.warnings[0]
