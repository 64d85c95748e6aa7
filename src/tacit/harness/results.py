"""What a snippet gives back."""

from __future__ import annotations

from typing import Any, Literal

from msgspec import Struct

from tacit.broker.user import Image
from tacit.contracts.diagnostics import Diagnostic
from tacit.workspace.project import Project

Status = Literal["ok", "rejected", "error", "timeout"]


class Result(Struct, frozen=True):
    """All that the model learns from a snippet. `rejected` means that nothing ran."""

    status: Status
    output: str = ""
    value: str | None = None
    error: str | None = None
    diagnostics: tuple[Diagnostic, ...] = ()
    effects: tuple[str, ...] = ()  # what the snippet requests, as far as its literals tell
    notes: tuple[str, ...] = ()  # the harness's own sentences to the model
    images: tuple[Image, ...] = ()  # from `show_image`
    data: Any = None  # the last expression, if it is plain data

    @property
    def cause(self) -> str:
        """Why it is not `ok`, in one line."""
        said = self.error or " ".join(diagnostic.message for diagnostic in self.diagnostics)
        last = said.rpartition("Traceback (most recent call last):\n")[2]
        return next((line for line in last.splitlines() if line[:1].strip()), "")

    def __str__(self) -> str:
        """As a model should read it."""
        return render(self, "")


def render(result: Result, code: str, *, empty: str = "(no output)") -> str:
    """The result as text for a reader, with each diagnostic under its line of `code`."""
    lines = code.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").split("\n")
    parts = [result.output.removesuffix("\n"), result.value, result.error]
    if result.status == "rejected":
        parts = ["Rejected: nothing ran.", *(_render_diagnostic(each, lines) for each in result.diagnostics)]
    parts += [f"note: {note}" for note in result.notes]
    return "\n".join(part for part in parts if part) or empty


def kept_images(result: Result) -> list[str]:
    """Saves them, and gives the files in which the user can look at them."""
    try:
        return [str(Project().keep_image(image.data)) for image in result.images]
    except OSError as error:
        return [f"not saved: {error.strerror}"]


def _render_diagnostic(diagnostic: Diagnostic, lines: list[str]) -> str:
    text = [f"\nerror[{diagnostic.code}] line {diagnostic.line}: {diagnostic.message}"]
    if any(lines) and 1 <= diagnostic.line <= len(lines):
        start = max(0, diagnostic.column - 80)
        shown = lines[diagnostic.line - 1][start : start + 160].replace("\t", " ")
        margin = str(diagnostic.line)
        text += [f"  {margin} | {shown}", f"  {' ' * len(margin)} | {' ' * (diagnostic.column - 1 - start)}^"]
    if diagnostic.help:
        text.append(f"  help: {diagnostic.help}")
    return "\n".join(text)
