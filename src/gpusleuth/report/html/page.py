"""Write a document, and the richer views of its result, as one page that needs no network."""

import base64
import functools
import hashlib
from collections.abc import Sequence
from importlib import resources

import jinja2
from markupsafe import Markup

from gpusleuth import units
from gpusleuth.bisect.result import BisectResult
from gpusleuth.diff.result import DiffResult
from gpusleuth.flake.results import FlakeReport
from gpusleuth.report import document as doc
from gpusleuth.report.html import grid, kernels, patch, strip
from gpusleuth.report.html.views import Part, after_opening


def render(document: doc.Document, result: object) -> str:
    """`result` is the record that `document` describes."""
    style, script = _asset("page.css"), _asset("page.js")
    # Should escaping ever fail, the browser still runs only our script and fetches nothing.
    policy = (
        f"default-src 'none'; style-src {_fingerprint(style)}; script-src {_fingerprint(script)}; "
        "base-uri 'none'; form-action 'none'"
    )
    template = _environment().get_template("page.html.jinja")
    parts = _with_views(document.blocks, result)
    return template.render(
        document=document, parts=parts, policy=policy, style=style, script=script
    )


def _with_views(blocks: Sequence[Part], result: object) -> Sequence[Part]:
    match result:
        case BisectResult():
            parts = kernels.with_views(blocks, result.kernels) if result.kernels else blocks
            return after_opening(parts, strip.section(result))
        case DiffResult():
            return kernels.with_views(blocks, result)
        case FlakeReport():
            return after_opening(blocks, grid.section(result))
        case _:
            return blocks


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        finalize=_printable,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        kind=lambda part: type(part).__name__,
        spans=doc.spans,
        patch_lines=patch.lines_of,
        count=units.count,
    )
    return environment


def _printable(value: object) -> object:
    return doc.printable(value) if type(value) is str else value


def _asset(name: str) -> Markup:
    return Markup(resources.files(__package__).joinpath("templates", name).read_text("utf-8"))


def _fingerprint(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
