"""The public Python interface: one function per command, and the records that they return.

These names and their arguments stay as they are in every later release. Each result is frozen,
and `to_json` gives the object that the command prints with `--json`.
"""

from gpusleuth.bisect.result import BisectResult, Removed
from gpusleuth.bisect.runs import bisect
from gpusleuth.bisect.runs import mark as bisect_mark
from gpusleuth.bisect.runs import report as bisect_report
from gpusleuth.bisect.runs import reset as bisect_reset
from gpusleuth.bisect.runs import resume as bisect_resume
from gpusleuth.bisect.runs import stop as bisect_stop
from gpusleuth.diff.files import diff_files
from gpusleuth.diff.result import DiffResult
from gpusleuth.diff.revisions import diff_revisions
from gpusleuth.doctor import DoctorResult, doctor
from gpusleuth.errors import CommandFailed, CouldNotTell, GpusleuthError, InputError, MissingProgram
from gpusleuth.events import Listener, Progress, Question
from gpusleuth.flake.investigate import classify_tests
from gpusleuth.flake.results import FlakeReport
from gpusleuth.records import to_json
from gpusleuth.review.entry import check_review, review, review_rules
from gpusleuth.review.result import AnswerCheck, Review, RuleList
from gpusleuth.stale.check import stale
from gpusleuth.stale.result import StaleResult
from gpusleuth.testlog.explaining.explain import compare_logs, summarise_log
from gpusleuth.testlog.finding.search import find_tests
from gpusleuth.testlog.results import FoundTests, LogComparison, LogSummary
from gpusleuth.workspace.init import InitResult, init

__all__ = [
    "AnswerCheck",
    "BisectResult",
    "CommandFailed",
    "CouldNotTell",
    "DiffResult",
    "DoctorResult",
    "FlakeReport",
    "FoundTests",
    "GpusleuthError",
    "InitResult",
    "InputError",
    "Listener",
    "LogComparison",
    "LogSummary",
    "MissingProgram",
    "Progress",
    "Question",
    "Removed",
    "Review",
    "RuleList",
    "StaleResult",
    "bisect",
    "bisect_mark",
    "bisect_report",
    "bisect_reset",
    "bisect_resume",
    "bisect_stop",
    "check_review",
    "classify_tests",
    "compare_logs",
    "diff_files",
    "diff_revisions",
    "doctor",
    "find_tests",
    "init",
    "review",
    "review_rules",
    "stale",
    "summarise_log",
    "to_json",
]
