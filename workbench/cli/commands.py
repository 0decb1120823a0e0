"""A method of `Workspace` as a command. Its name, help, options and defaults are the method's, so they exist once."""

import inspect
from collections.abc import Callable
from inspect import Parameter
from typing import Any

import typer

from workbench import Workspace, hints
from workbench.cli.options import SHARED, WorkspaceOption

Printer = Callable[..., None]


def command(app: typer.Typer, method: Callable[..., Any], **annotations: Any) -> Callable[[Printer], Printer]:
    """Decorates the function that prints the method's result: `printer(ws, result, *, ...)`.

    `annotations` give the type and help of each argument that `options.SHARED` lacks, or that differs here.
    The printer's keywords are either arguments of the method, whose values it gets too, or options of its own.
    """
    _, *given = inspect.signature(method).parameters.values()
    arguments = {each.name: each.replace(annotation=(SHARED | annotations)[each.name]) for each in given}

    def register(printer: Printer) -> Printer:
        _, _, *wanted = inspect.signature(printer).parameters.values()

        def run(workspace: Any, **values: Any) -> None:
            ws = Workspace(workspace)
            result = method(ws, **{name: values[name] for name in arguments})
            printer(ws, result, **{each.name: values[each.name] for each in wanted})

        own = [each for each in wanted if each.name not in arguments]
        workspace = Parameter("workspace", Parameter.KEYWORD_ONLY, default=None, annotation=WorkspaceOption)
        run.__signature__ = inspect.Signature([*arguments.values(), *own, workspace])  # type: ignore[attr-defined]
        run.__annotations__ = {}
        summary = (inspect.getdoc(method) or "").partition("\n")[0]
        app.command(hints.COMMANDS.get(method.__name__, method.__name__), help=summary)(run)
        return printer

    return register
