"""The hand-written part of the model's manual: the language, which no capability declares.

Every word costs tokens in every conversation. The tests run each example, and measure the whole.
"""

SCOPES = """\
# Tacit
Write ordinary Python 3.11. You get what it prints, and its last expression. These names are preloaded.

It reaches the world only through capabilities. Request one in `with`: it dies with the block, as does any handle or \
iterator got from it, while plain data lives on. A denial is a PermissionError."""

FILES = """\
```python
with request_filesystem(".") as fs:
    todo = [m.line for m in fs.grep_recursive(".", "TODO", "*.py")]
    fs.write_text("todo.txt", "\\n".join(todo))
len(todo)
```
In that block open, Path, os, shutil, glob and libraries that take a file name work too, from its root."""

SAFE_MODE = """\
A snippet is checked first, and a rejected one does nothing. Not allowed: async, eval, exec, globals, vars, \
subprocess, sockets and threads. Most of the standard library is there, and yaml (topic "imports")."""

UNSAFE_MODE = "Safe mode is off, so nothing is checked first. Outside a capability, nothing can be reached."

SESSIONS = """\
A session keeps names. A failed snippet leaves it as it was, but its effects on the world stay."""

CLASSIFIED = """\
## Classified[T]
A value that you can use and never see. It prints as Classified(***); bool, ==, len and the rest are errors. \
`classify(x)` makes one. It has `map(f)`, `flat_map(f)` and `zip(*others)`, which give another. \
`f` must be pure: no capability, no print, no change to anything outside it. If `f` raises, the value fails and you \
are not told, so try `f` on made-up data first. It goes only to a classified file or host, `chat`, and by \
`print` or `show_image` to the user. The work runs after the snippet, but not beside a job: stop \
that, or call `wait_classified`."""

CLASSIFIED_FILES = """\
Read tables as bytes.
```python
def f(text): return text.replace("DEBUG=1", "DEBUG=0")
assert f("DEBUG=1") == "DEBUG=0"
with request_filesystem(".") as fs:
    fs.write_classified(".env", fs.read_classified(".env").map(f))
```"""

WHERE = """\
## Where
Optional refinements over ints, bools, lengths and string equality. They are proved before anything \
runs, as is each `requires` below: establish it with `if` or `assert`. A predicate takes the value, then parameters \
by name.
```python
def span(lo: int, hi: Annotated[int, Where(lambda hi, lo: lo <= hi)]) -> Annotated[int, Where(lambda r: r >= 0)]:
    return hi - lo
```"""

TAINT = """\
## Taint
You may read private data, but that taints the conversation for good. Then nothing can go to a public \
repository, or any host but privateHosts, even by GET. So do public work first. The checker understands \
`if not is_tainted():`."""

API = """\
## API
As in pathlib, subprocess and httpx. An untyped parameter takes text, a path, or its default's type."""

IMPORTS = """\
What reaches files works only inside `request_filesystem`. tempfile gives a private folder, also inside `map`, which \
commands do not see. sqlite3 reads a copy of a file, and writes only in memory."""
