"""The entry point, and the one place where an error becomes a message and an exit status."""

import importlib
import os
import signal
import sys
import traceback

import click

from gpusleuth.errors import GpusleuthError

#: Each is the `command` of the module with that name in this package.
COMMANDS = (
    "bisect",
    "init",
    "tests",
    "demo",
    "diff",
    "logs",
    "flake",
    "stale",
    "review",
    "mcp",
    "doctor",
    "schema",
)

BAD_INPUT = 2
BUG = 4
INTERRUPTED = 130


class _LazyCommands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"gpusleuth.cli.{cmd_name}").command
        return command


@click.group(
    "gpusleuth",
    cls=_LazyCommands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="\b\nExample:\n  gpusleuth bisect --good v1.2 --build 'make' --test './run_tests'",
)
@click.version_option(package_name="gpusleuth")
def cli() -> None:
    """Find out why a GPU test went red: a package, a commit, a pass, a seed or a stale build."""


def main() -> None:
    # CI systems cancel a job with these, which deserves the same orderly stop as Ctrl+C.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    sys.exit(_run())


def _run() -> int:
    try:
        return cli.main(prog_name="gpusleuth", standalone_mode=False) or 0
    except click.ClickException as error:
        error.show()
        return BAD_INPUT
    except GpusleuthError as error:
        _complain(str(error))
        return error.exit_status
    except (click.Abort, KeyboardInterrupt):
        _complain("interrupted")
        return INTERRUPTED
    except OSError as error:
        where = f": {os.fsdecode(error.filename)}" if isinstance(error.filename, str) else ""
        _complain(f"{error.strerror or error}{where}")
        return BAD_INPUT
    except Exception:
        traceback.print_exc()
        _complain("this is a bug in gpusleuth; please report it with the lines above.")
        return BUG


def _complain(text: str) -> None:
    from gpusleuth.report.document import printable

    click.echo(f"gpusleuth: {printable(text)}", err=True)
