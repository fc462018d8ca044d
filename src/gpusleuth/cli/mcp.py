"""`gpusleuth mcp`."""

import click

from gpusleuth.cli.common import example


@click.command("mcp", epilog=example("gpusleuth mcp --allow-run"))
@click.option("--allow-run", is_flag=True, help="Also offer the tools that build and run tests.")
@click.option("--plugin-dir", is_flag=True, help="Print the folder of the skills' plugin, and end.")
def command(allow_run: bool, plugin_dir: bool) -> None:
    """Serve the commands to a coding agent, over stdio."""
    import importlib.resources
    import signal

    from gpusleuth import tools

    if plugin_dir:
        click.echo(importlib.resources.files("gpusleuth.agent") / "plugin")
        return
    tools.import_extra("mcp", "agent")
    from gpusleuth.agent.server import serve

    # A KeyboardInterrupt would wait for ever on the thread that reads standard input.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    serve(allow_run=allow_run)
