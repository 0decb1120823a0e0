"""How a message names an option or a job: as Python, unless its reader is at the command line."""

import re
import shlex
import shutil
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
COMMANDS = {"analyse": "features", "import_": "import"}  # the methods whose command has another name
CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_at_command_line = ContextVar("at_command_line", default=False)


@contextmanager
def for_command_line() -> Iterator[None]:
    token = _at_command_line.set(True)
    try:
        yield
    finally:
        _at_command_line.reset(token)


def either(command_line: T, python: T) -> T:
    return command_line if _at_command_line.get() else python


def option(name: str, value: object = None) -> str:
    """`--min-precision 0.9` or `min_precision=0.9`, for a method's argument with or without a value."""
    return either(" ".join(_words(name, value)), f"`{name}`" if value is None else f"`{name}={value!r}`")


def call(method: str, *arguments: str, **options: object) -> str:
    """`workbench embed photos --mirror` or `ws.embed('photos', mirror=True)`."""
    listed = [*map(repr, arguments), *(f"{name}={value!r}" for name, value in options.items())]
    return either(f"`{_line('workbench', method, arguments, options)}`", f"`ws.{method}({', '.join(listed)})`")


def restore(root: Path) -> str:
    """A workspace that needs this can't be opened, so Python has no `ws` to call it on."""
    return either("`workbench restore`", f"`workbench.Workspace({str(root)!r}).restore()`")


def command(root: Path, method: str, *arguments: str, **options: object) -> str:
    """A command for the workspace at `root` that works as printed, whether or not its environment is activated."""
    elsewhere = {} if root == Path("workspace").absolute() else {"workspace": short(root)}
    return _line(program("workbench"), method, arguments, options | elsewhere)


def flag(name: str) -> str:
    return "--" + name.rstrip("_").replace("_", "-")


def program(name: str) -> str:
    """How to call one of this environment's programs from here."""
    own = Path(sysconfig.get_path("scripts")) / name
    found = shutil.which(name)
    return name if not own.exists() or (found and own.samefile(found)) else short(own)


def short(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def quote(word: str) -> str:
    """One word for a shell. Control characters are spelt out, as bash and zsh read them, so none reaches a terminal."""
    if not CONTROL.search(word):
        return shlex.quote(word)
    escaped = word.replace("\\", "\\\\").replace("'", "\\'")
    return "$'" + CONTROL.sub(lambda match: "".join(f"\\x{byte:02x}" for byte in match[0].encode()), escaped) + "'"


def _words(name: str, value: object) -> list[str]:
    return [flag(name)] if value is None or value is True else [flag(name), quote(str(value))]


def _line(start: str, method: str, arguments: tuple[str, ...], options: dict[str, object]) -> str:
    flags = [word for name, value in options.items() for word in _words(name, value)]
    words = list(map(quote, arguments))
    dashed = any(argument.startswith("-") for argument in arguments)  # it would be taken for an option
    return " ".join(
        [quote(start), COMMANDS.get(method, method), *([*flags, "--", *words] if dashed else words + flags)]
    )
