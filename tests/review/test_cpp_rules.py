"""In each sample, exactly the lines that end in `//!` break the rule."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpusleuth.review.change.source_file import SourceFile
from gpusleuth.review.profile import load_profile
from gpusleuth.review.rules import catalogue

RULES = load_profile("rocmlir-triton", None).rules

IN_A_FUNCTION = {
    "no-exceptions": """
throw 1; //!
try { //!
} catch (...) {
}
retry(tryAgain, catcher, nothrow);
auto s = "throw"; auto c = '"'; throw 2; //!
int n = 1'000; throw '\\''; //!
auto r = R"x()" throw )x";
// continued \\
throw 3;
""",
    "no-rtti": """
auto *a = dynamic_cast<A *>(p); //!
use(typeid(x)); //!
auto *b = llvm::dyn_cast<B>(p); TypeID id = my_typeid(x);
""",
    "raw-new-delete": """
auto *a = new A; //!
auto *b = new (std::nothrow) B; //!
delete[] a; //!
delete(b); //!
auto *c = new (arena) C;
void *d = ::operator new(8); ::operator delete(d);
int newSize = renew(deleted);
""",
    "c-style-cast": """
a = (int)x; //!
a = (const Foo *)p; //!
a = (unsigned long long)-1; //!
a = (ns::Kind)k; //!
a = (index_t)(x + y); //!
a = (float)*p; //!
call(x, (Foo &)y); //!
LLVM_DEBUG(dbgs() << (int)x); //!
a = (Foo)!x; //!
(void)x;
a = (x) - y; a = (x) * y; a = (x) & y; a = (x) + 1; a = (*f)(x); a = (f)(x);
a = sizeof(int) * 2; a = int(x); a = static_cast<int>(x); a = alignof(long) - 1;
std::function<void(int)> g; void (*h)(int) = nullptr;
auto l = [](int) { return 1; }; auto m = [](size_t) mutable {};
if (x) y = 1;
""",
    "std-sort": """
std::sort(a, b); //!
::std :: sort(a, b); //!
std::stable_sort(a, b); std::sort_heap(a, b); llvm::sort(v); mystd::sort(v);
""",
    "assert-false": """
assert(false); //!
assert(false && "why"); //!
assert(0 && "why"); //!
assert(!"why"); //!
assert(false == x); assert(0 < n && "n"); static_assert(false);
""",
    "post-increment": """
i++; //!
for (; i < n; i++) {} //!
for (; i < n; ++j, it->n--) {} //!
if (x) count[k]++; //!
++i; a = i++; v[i++] = 0; *p++ = 1; use(i++); *p++;
while (n--) {}
for (; i++ < n;) {}
return i++;
""",
    "else-after-return": """
if (a) return 1;
else return 2; //!
if (a) { work(); return 1; // done
} else if (b) { //!
  work();
} else { work(); }
if (a) work(); else if (b) return 1; else work();
if (a) { if (b) return 1; } else work();
if constexpr (a) return 1; else return 2;
if (auto e = get()) return 1; else use(e);
if (auto e = get()) return e;
else work(); //!
""",
    "small-vector": """
std::vector<int> a; //!
const std::vector<int> b = {1, 2}; //!
std::vector<Value> c(n); //!
const std::vector<int> &d = get(); std::vector<int> *e = nullptr;
std::vector<int>::iterator it; SmallVector<int> f;
std::vector<int> g = library.list();
std::vector<int> h; keep(std::move(h));
""",
    "target-info": """
triton::AMD::TargetInfo info(arch); //!
clang::TargetInfo other; TargetInfoBase base;
""",
    "loop-end": """
for (auto it = v.begin(); it != v.end(); ++it) use(it); //!
for (auto it = v.begin(); it != v.end();) it = v.erase(it);
""",
    "braces": """
if (a) { work(); } //!
if (a) { // A comment keeps them.
  work();
}
if (a) {
  work();
} else {
  work(); work();
}
""",
    "call-space": """
  work (a); //!
  if (a) return (b);
  Error (Parser::*routine)(int);
""",
    "assert-message": """
assert(n > 0); //!
assert(n > 0 && "n is a size");
""",
    "dense-map": "std::map<int, int> m; //!\nDenseMap<int, int> d;\n",
}

AT_FILE_SCOPE = {
    "no-iostream": """
#  include <iostream> //!
#include <iosfwd>
/*
#include <iostream>
*/
#if 0
#include <iostream>
#else
#include <iostream> //!
#endif
""",
    "using-namespace-std": """
using namespace std; //!
namespace rock {
using namespace ::std; //!
}
using namespace std::chrono; using std::string;
void f() {
  using namespace std;
}
""",
    "raw-new-delete": """
#include <new>
struct A { A(const A &) = delete; void *operator new[](size_t); void operator delete(void *); };
#define MAKE(T) \\
  new T() //!
""",
    "c-style-cast": """
#define NARROW(x) \\
  use((Small)x) //!
#define APPLY(f, x) (f)(x) + (x) - 1
struct A { A operator++(int) const; int operator()(int) const; void f(int) override; };
enum Kind { K };
Kind k = (Kind)(1 | 2); //!
""",
    "post-increment": """
#define NEXT(i) i++
#define BUMP(i) do { i++; } while (0) //!
""",
    "inline-in-class": """
class LLVM_LIBRARY_VISIBILITY A : public B {
  inline int f() { return 1; } //!
  template <class T> static inline T g() { return {}; } //!
  inline int later();
  static inline int count = 0;
};
inline int A::later() { return 2; }
""",
    "static-constructor": """
static std::string name = "x"; //!
namespace { const std::map<int, int> table = {{1, 2}}; } //!
extern std::string other; std::string make(); static std::string *pointer;
static cl::opt<std::string> option("o");
struct A { std::string member; };
void f() { static std::string once; }
""",
    "debug-type": """
#define DEBUG_TYPE "tiles"
void f() { LLVM_DEBUG(dbgs() << 1); } //!
void g() { LLVM_DEBUG(dbgs() << 2); }
""",
    "todo-issue": """
// TODO: later //!
/* A block.
   TODO(someone) //!
*/
// TODO(#12): tracked. A TODOS list, a MASTODON.
const char *s = "TODO";
""",
    "naming": """
class bad_name {}; //!
static void BadName() {} //!
static void good() { int Bad = 0; } //!
struct Good { Good() {} int value_begin() { return 0; } };
""",
    "include-order": """
#include "a.h"
#include "mlir/IR/Value.h"
#include "mlir/IR/Block.h" //!
#include <map>
#include "llvm/ADT/APInt.h" //!
""",
    "non-owning-param": "void f(const std::string &s); //!\nvoid g(std::string &out);\n",
}

SAMPLES = [(rule, f"void f() {{{code}}}\n") for rule, code in IN_A_FUNCTION.items()]
SAMPLES += AT_FILE_SCOPE.items()
DAMAGE = {
    "whole": "",
    "unknown-macro": "DECLARE_THINGS(a, class, +) int\n",
    "open-brace": "void broken() { if (x) {\n",
    "open-parenthesis": "int broken = call(1, ;\n",
    "stray-text": "template <<< @ ) ] struct : {{ ;\n",
    "split-by-if": "#if A\nvoid g(int a) {\n#else\nvoid g() {\n#endif\n}\n",
}


def spots(rule, text, path="a.cpp", changed=None):
    file = SourceFile(path, text.encode(), changed)
    checks = catalogue.file_checks(RULES[rule], for_cpp=file.is_cpp)
    return {file.line_at(s.offset): s for check in checks for s in check(file, RULES[rule])}


def marked(text):
    return {n for n, line in enumerate(text.split("\n"), 1) if line.rstrip().endswith("//!")}


@pytest.mark.parametrize(("rule", "code"), SAMPLES, ids=[rule for rule, _ in SAMPLES])
def test_marked_lines_and_no_others_as_any_editor_saves_them(rule, code):
    assert set(spots(rule, code)) == marked(code)
    assert set(spots(rule, "\ufeff" + code.replace("\n", "\r\n"))) == marked(code)


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("rule", [r for r in IN_A_FUNCTION if RULES[r].is_inline])
def test_a_parse_error_skips_nothing(rule, damage):
    code = f"{DAMAGE[damage]}void f() {{{IN_A_FUNCTION[rule]}}}\n"
    assert set(spots(rule, code)) == marked(code)


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("rule", ["inline-in-class", "using-namespace-std"])
def test_a_parse_error_does_not_confuse_scopes(rule, damage):
    code = DAMAGE[damage] + AT_FILE_SCOPE[rule]
    assert set(spots(rule, code)) == marked(code)


def test_a_long_file_is_parsed_where_it_changed():
    code = "".join(f"int f{n}(int i) {{\n  i++;\n  return i;\n}}\n" for n in range(400))
    assert set(spots("post-increment", code, changed={802})) == {802}
    assert not spots("using-namespace-std", code.replace("i++", "using namespace std"), changed={1})


def test_a_header_may_not_use_namespace_std_even_in_a_function():
    assert set(spots("using-namespace-std", "void f() {\n  using namespace std;\n}", "a.h")) == {2}


@pytest.mark.parametrize(
    ("rule", "line", "suggestion"),
    [
        ("post-increment", "  for (; i < n; i++) // é", "  for (; i < n; ++i) // é"),
        ("post-increment", "  v[next()]++;", None),
        ("c-style-cast", "  f((int)x.size(), 1);", "  f(static_cast<int>(x.size()), 1);"),
        ("c-style-cast", "  y = (float)(a + b);", "  y = static_cast<float>(a + b);"),
        ("c-style-cast", "  y = (int64_t)maybeAPointer;", None),
        ("std-sort", "  std::sort(a, b);", None),
        ("trailing-whitespace", "  f(); \t", "  f();"),
        ("trailing-whitespace", '  s = R"(text \n)";', None),
        ("inline-in-class", "struct A { inline int f() {} };", "struct A { int f() {} };"),
    ],
)
def test_a_suggestion_is_given_only_when_certain(rule, line, suggestion):
    (spot,) = spots(rule, f"void f() {{\r\n{line}\r\n{{}}\r\n}}").values()
    assert spot.suggestion == (suggestion and suggestion.encode())


def test_llvm_sort_is_suggested_when_its_header_is_included():
    (spot,) = spots(
        "std-sort", '#include "llvm/ADT/STLExtras.h"\nint a = std::sort(b, c);'
    ).values()
    assert spot.suggestion == b"int a = llvm::sort(b, c);"


PIECES = [line for _, code in SAMPLES for line in code.split("\n")]
PIECES += [*"{}()\"'\\#\n\r", "/*", 'R"(', "#define", "#if 0", "#endif", "else", "\0"]


@settings(max_examples=150)
@given(st.lists(st.tuples(st.sampled_from(PIECES), st.integers(0, 40), st.sampled_from(" \n"))))
def test_no_text_crashes_a_check_or_gets_a_spot_outside_it(pieces):
    file = SourceFile("a.h", "".join(piece[:cut] + end for piece, cut, end in pieces).encode())
    assert len(file.syntax.code) == len(file.text)
    for rule in RULES.values():
        for check in catalogue.file_checks(rule, for_cpp=True):
            assert all(0 <= spot.offset < len(file.text) for spot in check(file, rule))
