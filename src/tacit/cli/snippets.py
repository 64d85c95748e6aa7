"""Reads snippets and shows results, for the subcommands that take code."""

from __future__ import annotations

import io
import sys
import tokenize
from contextlib import closing, redirect_stdout

import msgspec

from tacit.config import Config, ConfigError
from tacit.contracts.language import MAX_CODE_BYTES
from tacit.harness import Harness
from tacit.harness.results import Result, kept_images, render
from tacit.terminal import one_line, printable

EXIT_STATUS = {"ok": 0, "error": 1, "timeout": 1, "rejected": 3}


def read_script(name: str) -> str:
    """The text of a file, or of stdin for `-`, decoded as Python would decode it."""
    try:
        with open(0 if name == "-" else name, "rb", closefd=name != "-") as file:
            data = file.read(4 * MAX_CODE_BYTES)
        if len(data) == 4 * MAX_CODE_BYTES:
            return data.decode("latin-1")  # far past the limit, which the harness will say
        encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
        return io.TextIOWrapper(io.BytesIO(data), encoding).read()
    except OSError as error:
        raise ConfigError(f"{name}: cannot be read: {error.strerror}") from None
    except (SyntaxError, UnicodeError, LookupError) as error:
        raise ConfigError(f"{name}: cannot be decoded ({error}); save it as UTF-8") from None


def without_sandbox(config: Config) -> closing[Harness]:
    """A harness for a `with` that runs nothing. Entering the harness itself would start the sandbox."""
    with redirect_stdout(sys.stderr):
        return closing(Harness(config))


def show(result: Result, code: str) -> None:
    """What the snippet printed, and its value, on stdout. Why it failed, its notes and its images, on stderr."""
    text = result.output
    if text and not text.endswith("\n") and (result.value is not None or sys.stdout.isatty()):
        text += "\n"
    write(text if result.value is None else f"{text}{result.value}\n")
    if result.status != "ok":
        failure = render(msgspec.structs.replace(result, output="", value=None, notes=()), code)
        print(printable(failure.rstrip("\n")), file=sys.stderr)
    for note in result.notes:
        print(f"note: {one_line(note)}", file=sys.stderr)
    for place in kept_images(result):
        print(f"image: {place}", file=sys.stderr)


def show_json(result: Result, **more: str) -> None:
    import json

    fields = msgspec.to_builtins(msgspec.structs.replace(result, data=None))
    del fields["data"]  # JSON could not hold all of it, and `value` shows it
    write(json.dumps(more | fields) + "\n")


def write(text: str) -> None:
    """To stdout: as it is for a file or a pipe, and as text for a terminal."""
    shown = printable(text) if sys.stdout.isatty() else text
    encoding = sys.stdout.encoding
    print(shown.encode(encoding, "backslashreplace").decode(encoding), end="", flush=True)
