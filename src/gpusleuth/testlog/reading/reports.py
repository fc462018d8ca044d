"""Read the reports that runners write for programs: JUnit XML and GoogleTest JSON."""

import re
from collections.abc import Iterable
from xml.etree import ElementTree

import msgspec

from gpusleuth.errors import InputError
from gpusleuth.testlog import causes
from gpusleuth.testlog.model import Seed, TestLog, TestOutcome
from gpusleuth.testlog.reading.tally import Tally
from gpusleuth.testlog.runners.base import message_of
from gpusleuth.units import size

MAX_JSON_BYTES = 256 * 10**6
MAX_XML_DEPTH = 100

_JUNIT = re.compile(rb"[^\w<]{0,9}\s*(?:<[?!][^>]*>\s*)*<testsuites?[\s>/]")
_GTEST_JSON = re.compile(rb'[^\w{]{0,9}\s*\{\s*"(?:tests|testsuites|disabled|errors|name)"\s*:')
_REMEDY = "A runner that crashes leaves no whole report: give its console output instead."


def is_junit(head: bytes) -> bool:
    return _JUNIT.match(head) is not None


def is_gtest_json(head: bytes) -> bool:
    return _GTEST_JSON.match(head) is not None and b'"testsuites"' in head


class _JsonFailure(msgspec.Struct):
    failure: str = ""


class _JsonTest(msgspec.Struct):
    name: str
    status: str = ""
    result: str = ""
    failures: list[_JsonFailure] = []


class _JsonSuite(msgspec.Struct):
    name: str
    testsuite: list[_JsonTest] = []


class _JsonReport(msgspec.Struct):
    testsuites: list[_JsonSuite]
    random_seed: int = 0


def read_gtest_json(blocks: Iterable[bytes]) -> TestLog:
    data = bytearray()
    for block in blocks:
        data += block
        if len(data) > MAX_JSON_BYTES:
            raise InputError(
                f"The JSON report is larger than {size(MAX_JSON_BYTES)}.",
                "Give the XML report or the console output, which are streamed.",
            )
    try:
        text = data[data.index(b"{") :].decode(errors="replace")
        report = msgspec.json.decode(text, type=_JsonReport)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"The GoogleTest JSON report is damaged: {error}", _REMEDY) from None
    tally = Tally()
    tally.runners["gtest"] = None
    if report.random_seed:
        tally.use_seed(Seed(str(report.random_seed), "--gtest_random_seed"))
    for suite in report.testsuites:
        # A listing of tests has this shape too, without a status.
        for test in (test for test in suite.testsuite if test.status == "RUN"):
            message = message_of(test.failures[0].failure.splitlines()) if test.failures else ""
            passed: TestOutcome = "skipped" if test.result == "SKIPPED" else "passed"
            outcome = "failed" if test.failures else passed
            tally.record(f"{suite.name}.{test.name or '*'}", outcome, "gtest", message)
    return tally.to_log()


def read_junit(blocks: Iterable[bytes]) -> TestLog:
    """Each test case is dropped once read, so memory does not grow with the output it holds."""
    report = _Junit()
    parser: ElementTree.XMLPullParser[ElementTree.Element] = ElementTree.XMLPullParser(
        ["start", "end"]
    )
    try:
        for number, block in enumerate(blocks):
            text = block[block.index(b"<") :] if number == 0 else block
            parser.feed(_NOT_XML.sub("", text.decode(errors="replace")))
            for event in parser.read_events():
                element = event[-1]
                assert isinstance(element, ElementTree.Element)
                (report.enter if event[0] == "start" else report.leave)(element)
        parser.close()
    except ElementTree.ParseError as error:
        raise InputError(f"The XML report is damaged: {error}", _REMEDY) from None
    return report.tally.to_log()


_NOT_RUN = re.compile("Unable to find|Required Files Missing|Fixture dependency|Failed to ")
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")


class _Junit:
    """Runners differ in how they split a test's name over `classname` and `name`."""

    def __init__(self) -> None:
        self.tally = Tally()
        self._runner = "junit"
        self._open: list[ElementTree.Element] = []
        self._problems = 0
        self._problems_before: dict[ElementTree.Element, int] = {}

    def enter(self, element: ElementTree.Element) -> None:
        self._open.append(element)
        if len(self._open) > MAX_XML_DEPTH:
            raise InputError(f"The XML report nests more than {MAX_XML_DEPTH} deep.")
        if element.tag in ("testsuites", "testsuite"):
            self._problems_before[element] = self._problems
            self._runner = _writer_of(element) or self._runner
            if element.get("random_seed", "0") != "0":
                self.tally.use_seed(Seed(element.attrib["random_seed"], "--gtest_random_seed"))
        elif element.tag == "property" and element.get("name") == "random-seed":
            self._runner = "catch2"
            self.tally.use_seed(Seed(element.get("value", ""), "--rng-seed"))

    def leave(self, element: ElementTree.Element) -> None:
        self._open.pop()
        if element.tag == "testcase" and self._open:
            self._on_case(element)
            self._open[-1].remove(element)
        elif element.tag in ("error", "failure") and self._is_in_suite:
            text = (element.get("message") or element.text or "").splitlines()
            self.tally.note_stray(message_of([f"{self._open[-1].get('name', 'A suite')}:", *text]))
            self._problems += 1
        elif element.tag == "testsuite" or not self._open:
            self.tally.runners[self._runner] = None
            self._check_totals(element)

    @property
    def _is_in_suite(self) -> bool:
        return bool(self._open) and self._open[-1].tag in ("testsuite", "testsuites")

    def _check_totals(self, suite: ElementTree.Element) -> None:
        """Some writers count assertions and some tests, so the numbers cannot be compared."""
        counts_any = any(suite.get(total, "0").strip("0") for total in ("failures", "errors"))
        if counts_any and self._problems == self._problems_before[suite]:
            name = suite.get("name", "A suite")
            self.tally.note_stray(f"{name} counts failures or errors, and shows none.")
            self._problems += 1

    def _on_case(self, case: ElementTree.Element) -> None:
        if case.get("result") == "suppressed":
            return
        if self._runner == "junit" and case.get("classname", "").endswith(".global"):
            self._runner = "catch2"
        problem = next((child for child in case if child.tag in ("failure", "error")), None)
        skip = case.find("skipped")
        self._problems += problem is not None
        if any(child.tag.startswith(("flaky", "rerun")) for child in case):
            self.tally.retried[self._name_of(case)] = None
        if self._runner == "ctest" and skip is not None and _NOT_RUN.match(skip.get("message", "")):
            self.tally.note_stray(f"CTest could not run {self._name_of(case)}.")
        if problem is not None and (skip is None or self._runner != "catch2"):
            message = _message_of(problem, case, self._runner)
            self.tally.record(self._name_of(case), "failed", self._runner, message)
        else:
            is_skipped = skip is not None or case.get("status") in ("notrun", "disabled")
            outcome: TestOutcome = "skipped" if is_skipped else "passed"
            self.tally.record(self._name_of(case), outcome, self._runner)

    def _name_of(self, case: ElementTree.Element) -> str:
        group, name = case.get("classname", ""), case.get("name", "")
        if self._runner == "catch2":
            return name.partition("/")[0]  # Its sections follow.
        if self._runner == "pytest" and group:
            return _pytest_id(group, name)
        if self._runner == "gtest":
            return f"{group or self._open[-1].get('name')}.{name or '*'}"
        return f"{group}.{name}" if group and group != name else name


def _writer_of(suite: ElementTree.Element) -> str | None:
    if suite.get("name") == "AllTests":
        return "gtest"
    if suite.get("name") in ("pytest", "pytest tests"):
        return "pytest"
    return "ctest" if {"disabled", "hostname"} <= suite.attrib.keys() else None


def _pytest_id(group: str, name: str) -> str:
    """`tests.test_io.TestLoad` stands for `tests/test_io.py::TestLoad`."""
    parts = group.split(".")
    classes = next((i for i, part in enumerate(parts) if i and part[:1].isupper()), len(parts))
    return "::".join(["/".join(parts[:classes]) + ".py", *parts[classes:], name])


def _message_of(problem: ElementTree.Element, case: ElementTree.Element, runner: str) -> str:
    brief, full = problem.get("message", ""), (problem.text or "").strip()
    if runner == "ctest":
        return message_of([brief, *causes.gist(case.findtext("system-out", "").splitlines())])
    return message_of(((brief or full) if runner == "pytest" else (full or brief)).splitlines())
