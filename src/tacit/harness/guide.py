"""The hand-written part of the model's manual: the language, which no capability declares.

Every word costs tokens in every conversation. The tests run each example, and measure the whole.
"""

SCOPES = """\
# Tacit
Write ordinary Python 3.11. You get what it prints, and its last expression. The names below are preloaded.

It reaches the world only through capabilities. Request one in `with`: it dies with the block, as does any handle or \
iterator got from it, while plain data lives on. A denial raises PermissionError, which says what to do.
```python
with request_filesystem(".") as fs:
    todo = [m.line for m in fs.grep_recursive(".", "TODO", "*.py")]
    fs.write_text("todo.txt", "\\n".join(todo))
len(todo)
```"""

SAFE_MODE = """\
Inside `request_filesystem`, open, Path, os, shutil, glob and libraries that take a file name work too, from its root. \
A snippet is checked first, and a rejected one does nothing. Not allowed: async, eval, exec, globals, vars, \
subprocess, sockets and threads. The rest of the standard library, and yaml, can be imported (topic "imports")."""

UNSAFE_MODE = "Safe mode is off, so nothing is checked first. Outside a capability, nothing can be reached."

SESSIONS = """\
A session keeps names between snippets. A failed snippet leaves it as it was, but its effects on the world stay."""

CLASSIFIED = """\
## Classified[T]
A value that you can use and never see. It prints as Classified(***); bool, ==, len and the rest are errors. \
`classify(x)` makes one. It has `map(f)`, `flat_map(f)` and `zip(*others)`, which give another. \
`f` must be pure: no capability, no print, no change to anything outside it. If `f` raises, the value fails and you \
are not told, so try `f` on made-up data first. It goes only to a classified file, `chat`, a classified host, and by \
`print` or `show_image` to the user. Read a table as bytes, through io.BytesIO.
```python
def quiet(text):
    return text.replace("DEBUG=1", "DEBUG=0")
assert quiet("KEY=x\\nDEBUG=1") == "KEY=x\\nDEBUG=0"
with request_filesystem(".") as fs:
    fs.write_classified(".env", fs.read_classified(".env").map(quiet))
```
The work runs after the snippet's code, and between calls. While a job runs it moves only in \
`wait_classified(seconds)`: stop the job, or name a wait."""

WHERE = """\
## Where
Optional refinements over ints, bools, lengths and string equality. Each call and return is proved before anything \
runs, as is each `requires` below: establish it with `if` or `assert`. A predicate takes the value, then parameters \
by name.
```python
def span(lo: int, hi: Annotated[int, Where(lambda hi, lo: lo <= hi)]) -> Annotated[int, Where(lambda r: r >= 0)]:
    return hi - lo
```"""

TAINT = """\
## Taint
You may read private data, but that taints the conversation for good. Then nothing can go to a public place: a public \
repository, or any host but privateHosts, even by GET. So do public work first. The checker understands \
`if not is_tainted():`."""

API = """\
## API
As in pathlib, subprocess and httpx. A parameter with no type shown takes text, a path, or its default's type."""

IMPORTS = """\
What reaches files works only inside `request_filesystem`. tempfile gives a private folder, also inside `map`, which \
commands do not see. sqlite3 works in memory."""
