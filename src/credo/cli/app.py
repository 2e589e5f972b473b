"""The ``credo`` command."""

import logging
import pkgutil
import sys
from collections import Counter
from importlib import import_module
from typing import Any

import typer
from typer.core import TyperCommand

from credo.cli import commands, questions
from credo.cli.option_groups import with_option_groups
from credo.cli.output import BAD_INPUT, spares_inputs, tell
from credo.cli.process import defer_numpy_tools, limit_polars, run_and_exit
from credo.errors import CredoError, ParameterError


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(record.getMessage())


class _Command(TyperCommand):
    """A command that refuses a second use of an option, where Click would keep the last alone."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        for option, uses in Counter(self.make_parser(ctx).parse_args(list(args))[2]).items():
            if uses > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                raise ParameterError(
                    f"{max(option.opts, key=len)} is given {uses} times, but credo {self.name} "
                    "takes it once. Keep the one that you mean."
                )
        rest = super().parse_args(ctx, args)
        limit_polars(ctx.params.get("threads"))
        defer_numpy_tools()
        return rest


def command_modules() -> dict[str, str]:
    """The module of each command, by its name."""
    return {
        module.name: f"{package.__name__}.{module.name}"
        for package in (commands, questions)
        for module in pkgutil.iter_modules(package.__path__)
    }


def build(arguments: list[str]) -> typer.Typer:
    """The application, with only the command that ``arguments`` ask for, if they ask for one."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_top)
    modules = command_modules()
    for name in [name for name in modules if name in arguments[:1]] or modules:
        command = with_option_groups(import_module(modules[name]).command)
        app.command(name, cls=_Command)(spares_inputs(command))
    return app


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"credo {version('credo')}")
        raise typer.Exit


def _top(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, is_eager=True, help="Show the version."
    ),
) -> None:
    """A full, checked posterior for the price of a point estimate."""


def run(arguments: list[str]) -> int:
    """Run one command, and give its exit status."""
    logger, notes = logging.getLogger("credo"), _Notes()
    logger.setLevel(logging.INFO)
    logger.addHandler(notes)
    try:
        build(arguments)(arguments, prog_name="credo")
    except SystemExit as end:
        return int(end.code or 0)
    except CredoError as error:
        tell(f"Error: {error}")
        return BAD_INPUT
    except OSError as error:
        place = f' ("{error.filename}")' if error.filename else ""
        tell(f"Error: {error.strerror or error}{place}.")
        return BAD_INPUT
    finally:
        logger.removeHandler(notes)
    return 0


def main() -> None:
    """The console script."""
    run_and_exit(lambda: run(sys.argv[1:]))
