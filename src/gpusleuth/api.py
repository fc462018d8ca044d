"""The public Python interface: one function per command, and the records that they return.

These names and their arguments stay as they are in every later release. Each result is frozen,
and `to_json` gives the object that the command prints with `--json`. A review is the exception:
the command prints `to_json(result.answer)`, and the result holds more.
"""

from gpusleuth.bisect.compiler_searches import bisect_objects, bisect_passes
from gpusleuth.bisect.other_kinds import bisect_list
from gpusleuth.bisect.package_searches import bisect_envs, bisect_versions
from gpusleuth.bisect.result import Belief, BisectResult, KeptBuild, Plan, Removed, StagePlan, Step
from gpusleuth.bisect.runs import bisect
from gpusleuth.bisect.runs import mark as bisect_mark
from gpusleuth.bisect.runs import report as bisect_report
from gpusleuth.bisect.runs import reset as bisect_reset
from gpusleuth.bisect.runs import resume as bisect_resume
from gpusleuth.bisect.runs import stop as bisect_stop
from gpusleuth.diff.files import diff_files
from gpusleuth.diff.result import (
    Counts,
    Diagnosis,
    DiffResult,
    Gate,
    Kernel,
    Region,
    ResourceChange,
    SourceLines,
    Unread,
    WorkChange,
)
from gpusleuth.diff.result import Row as DiffRow
from gpusleuth.diff.revisions import diff_revisions
from gpusleuth.doctor import Dependency, DoctorResult, doctor
from gpusleuth.errors import CommandFailed, CouldNotTell, GpusleuthError, InputError, MissingProgram
from gpusleuth.events import Listener, Progress, Question
from gpusleuth.flake.investigate import classify_tests
from gpusleuth.flake.results import FlakeReport, PassingSeed, Rate, TestVerdict
from gpusleuth.kernels.resources import Resources
from gpusleuth.records import to_json
from gpusleuth.review.entry import check_review, review, review_rules
from gpusleuth.review.result import Answer as ReviewAnswer
from gpusleuth.review.result import (
    AnswerCheck,
    InlineComment,
    OpenThread,
    Review,
    RuleInfo,
    RuleList,
    ThreadUpdate,
)
from gpusleuth.review.result import Finding as ReviewFinding
from gpusleuth.review.result import Problem as AnswerProblem
from gpusleuth.search.answers import Check as ProofCheck
from gpusleuth.search.verdicts.metric import Shift
from gpusleuth.spaces.explanation import Attachment, Cause, Culprit, Link, Mention
from gpusleuth.stale.check import stale
from gpusleuth.stale.result import Explanation as StaleExplanation
from gpusleuth.stale.result import Finding as StaleFinding
from gpusleuth.stale.result import Input as StaleInput
from gpusleuth.stale.result import Repair, StaleResult, Unchecked
from gpusleuth.testlog.explaining.explain import compare_logs, summarise_log
from gpusleuth.testlog.finding.search import find_tests
from gpusleuth.testlog.results import Candidate as FoundTest
from gpusleuth.testlog.results import Change as LogChange
from gpusleuth.testlog.results import FailureGroup, FoundTests, LogComparison, LogSummary
from gpusleuth.workspace.init import InitResult, init
from gpusleuth.workspace.recipe import Recipe
from gpusleuth.workspace.recipe import Stage as RecipeStage
from gpusleuth.workspace.recipe import Test as RecipeTest

__all__ = [
    "AnswerCheck",
    "AnswerProblem",
    "Attachment",
    "Belief",
    "BisectResult",
    "Cause",
    "CommandFailed",
    "CouldNotTell",
    "Counts",
    "Culprit",
    "Dependency",
    "Diagnosis",
    "DiffResult",
    "DiffRow",
    "DoctorResult",
    "FailureGroup",
    "FlakeReport",
    "FoundTest",
    "FoundTests",
    "Gate",
    "GpusleuthError",
    "InitResult",
    "InlineComment",
    "InputError",
    "KeptBuild",
    "Kernel",
    "Link",
    "Listener",
    "LogChange",
    "LogComparison",
    "LogSummary",
    "Mention",
    "MissingProgram",
    "OpenThread",
    "PassingSeed",
    "Plan",
    "Progress",
    "ProofCheck",
    "Question",
    "Rate",
    "Recipe",
    "RecipeStage",
    "RecipeTest",
    "Region",
    "Removed",
    "Repair",
    "ResourceChange",
    "Resources",
    "Review",
    "ReviewAnswer",
    "ReviewFinding",
    "RuleInfo",
    "RuleList",
    "Shift",
    "SourceLines",
    "StagePlan",
    "StaleExplanation",
    "StaleFinding",
    "StaleInput",
    "StaleResult",
    "Step",
    "TestVerdict",
    "ThreadUpdate",
    "Unchecked",
    "Unread",
    "WorkChange",
    "bisect",
    "bisect_envs",
    "bisect_list",
    "bisect_mark",
    "bisect_objects",
    "bisect_passes",
    "bisect_report",
    "bisect_reset",
    "bisect_resume",
    "bisect_stop",
    "bisect_versions",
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
