"""Changing one file or folder. A write that fails leaves the old content whole."""

from __future__ import annotations

import errno
import os
import stat

from tacit.capabilities.filesystem.boundary import PROPOSE, PROPOSE_FOLDER, Boundary
from tacit.capabilities.filesystem.changing import applying, asking
from tacit.capabilities.filesystem.encoding import as_saved, decode, encode
from tacit.capabilities.filesystem.places import Place, os_error
from tacit.capabilities.filesystem.reading import read_bytes
from tacit.capabilities.filesystem.replacing import replace, require_writable
from tacit.capabilities.filesystem.reviews import Edit, edits_of
from tacit.workspace.history.store import pieces_of
from tacit.workspace.patterns import CLASSIFIED, within

_SAMPLE = 2**16


@asking
def write(scope: Boundary, path: str, data: bytes) -> None:
    with scope.change(path, PROPOSE) as place:
        _write(scope, place, data)


def _write(scope: Boundary, place: Place, data: bytes) -> None:
    if place.info:
        place.regular()
    require_writable(place)
    edits = edits_of(place, "write" if place.info else "make", data)
    if edits and place.info and not edits[0].hides_old and edits[0].old == data:
        return  # there is nothing to ask about
    with applying(scope, place, edits):
        replace(place, [data])


@asking
def append(scope: Boundary, path: str, text: str, encoding: str, errors: str) -> None:
    with scope.change(path, PROPOSE) as place:
        start = b""
        if place.info and not place.labels & CLASSIFIED and os.access(place.name, os.R_OK, dir_fd=place.folder):
            with open(place.open_file(), "rb") as file:
                start = file.read(_SAMPLE)
        if start:
            encoding = as_saved(encoding, start)
            text = _with_line_ends(text, start.decode(encoding, "ignore").removesuffix("\r"))
        append_bytes(scope, place, encode(scope, text, encoding, errors))


def append_bytes(scope: Boundary, place: Place, data: bytes) -> None:
    if place.info is None:
        _write(scope, place, data)
        return
    place.regular()
    require_writable(place)
    with applying(scope, place, edits_of(place, "add to", data, appended=True)):
        unshare(scope, place)
        descriptor = place.open_file(os.O_WRONLY | os.O_APPEND)
        size = place.existing().st_size
        try:
            rest = memoryview(data)
            while rest:
                rest = rest[os.write(descriptor, rest) :]
        except OSError:
            os.ftruncate(descriptor, size)
            raise
        finally:
            os.close(descriptor)


@asking
def replace_text(scope: Boundary, path: str, old: str, new: str, count: int | None, encoding: str, errors: str) -> int:
    if not old:
        raise ValueError("the text to replace is empty")
    with scope.change(path, PROPOSE) as place:
        if place.labels & CLASSIFIED:
            raise PermissionError(
                f"{scope.relative(path)!r} is protected and classified, so nothing can be looked for in it. "
                "The user can approve a write_text or an append_text, or make the change."
            )
        data = read_bytes(scope, path)
        encoding = as_saved(encoding, data)
        text = decode(scope, data, encoding, errors)
        if "\r" in text and "\r" not in old:
            old, new = _as_in(text, old, new)
        found = text.count(old)
        if count is not None and found != count:
            advice = " Give more of the text around it, or count=None for all." if found > count else ""
            advice = advice if found else _near_miss(text, old)
            raise ValueError(f"found {found} occurrences in {scope.relative(path)!r}, and expected {count}.{advice}")
        if found * (len(new) - len(old)) > 2**28:
            raise os_error(errno.EFBIG, path)
        if found:
            _write(scope, place, encode(scope, text.replace(old, new), encoding, errors))
    return found


def _with_line_ends(text: str, model: str) -> str:
    """Text that has only \\n, with the line ends of a `model` that has only others."""
    if "\r" in text or "\r" not in model or model.count("\n") != (pairs := model.count("\r\n")):
        return text
    return text.replace("\n", "\r\n" if pairs else "\r")


def _as_in(text: str, old: str, new: str) -> tuple[str, str]:
    """`old` and `new` with the file's line ends, or where it mixes them, with those of the lines in question."""
    at = text.find(old)
    if at < 0 or ("\n" in old and text.count("\n") == text.count("\r\n")):
        model = "\r\n" if "\n" in text else "\r"
    elif "\n" not in old:
        end = text.find("\n", at)
        model = text[at : end + 1] if end >= 0 else text[-_SAMPLE:]
    else:
        return old, new
    return _with_line_ends(old, model), _with_line_ends(new, model)


def _near_miss(text: str, old: str) -> str:
    import unicodedata

    if "\r" in text and old.replace("\r", "") in text.replace("\r", ""):
        return r" The file mixes \n and \r\n there: give `old` with exactly its line ends."
    if any(unicodedata.normalize(form, old) in text for form in ("NFC", "NFD")):
        return " The file has that text in another Unicode form: see unicodedata.normalize."
    return ""


@asking
def touch(scope: Boundary, path: str, mode: int, *, exist_ok: bool) -> None:
    with scope.change(path, PROPOSE) as place:
        if place.info is None:
            with applying(scope, place, edits_of(place, "make the empty file")):
                replace(place, [], new_mode=mode & 0o777)
        elif exist_ok:
            _set_times(scope, place, None)
        else:
            raise os_error(errno.EEXIST, path)


@asking
def set_times(scope: Boundary, path: str, times_ns: tuple[int, int] | None, *, follow: bool) -> None:
    with scope.change(path, PROPOSE, follow=follow) as place:
        place.existing()
        _set_times(scope, place, times_ns)


def _set_times(scope: Boundary, place: Place, times_ns: tuple[int, int] | None) -> None:
    # A time that the agent chooses is data, which a conversation that is not tainted could read.
    leaves_data = times_ns is not None and not place.is_folder
    with applying(scope, place, _tidying(scope, place, "set the time of"), leaves_data=leaves_data):
        unshare(scope, place)
        if times_ns:
            os.utime(place.name, ns=times_ns, dir_fd=place.folder, follow_symlinks=False)
        else:
            os.utime(place.name, dir_fd=place.folder, follow_symlinks=False)


def _tidying(scope: Boundary, place: Place, action: str) -> list[Edit]:
    """`shutil` goes on to these after a change that the user has approved there, which is worth no second question."""
    if place.needs_review and any(within(real, place.real) for real in scope.reviewed):
        place.needs_review = False
    return edits_of(place, action)


@asking
def make_folder(scope: Boundary, path: str, mode: int, *, parents: bool, exist_ok: bool) -> None:
    with scope.change(path, PROPOSE_FOLDER, follow=exist_ok) as place:
        if place.labels & CLASSIFIED:
            require_classified_write(scope, path)
        if place.is_folder and exist_ok:
            return
        if place.info or (place.missing and not parents):
            raise os_error(errno.EEXIST if place.info else errno.ENOENT, path)
        with applying(scope, place, edits_of(place, "make the folder")):
            place.make_parents()
            os.mkdir(place.name, mode & 0o777, dir_fd=place.folder)


@asking
def remove_folder(scope: Boundary, path: str) -> None:
    with scope.change(path, PROPOSE, follow=False) as place:
        place.existing()
        require_no_root(scope, place)
        if place.labels & CLASSIFIED:  # whether it is empty is classified too
            raise PermissionError(f"{scope.relative(path)!r} is protected and classified. Ask the user to remove it.")
        with applying(scope, place, _tidying(scope, place, "remove the folder"), leaves_data=False):
            os.rmdir(place.name, dir_fd=place.folder)


@asking
def unlink(scope: Boundary, path: str, *, missing_ok: bool) -> None:
    with scope.change(path, PROPOSE, follow=False) as place:
        if place.info or not missing_ok:
            place.existing()
            if place.is_folder:
                raise os_error(errno.EISDIR, path)
            with applying(scope, place, edits_of(place, "remove", b""), leaves_data=False):
                os.unlink(place.name, dir_fd=place.folder)


@asking
def chmod(scope: Boundary, path: str, mode: int) -> None:
    if not 0 <= mode <= 0o177777:
        raise ValueError(f"{mode} is not a file mode")
    with scope.change(path, PROPOSE) as place:
        # A folder that has the set-group-ID bit may keep it, as shutil.copytree would have it.
        if mode & (stat.S_ISUID | stat.S_ISGID) & ~(place.existing().st_mode if place.is_folder else 0):
            raise PermissionError("the set-user-ID and set-group-ID bits cannot be set. Use a mode within 0o777.")
        if place.needs_review and not place.labels & CLASSIFIED and stat.S_IMODE(place.existing().st_mode ^ mode) == 0:
            return
        if not place.is_folder:
            place.regular()
        elif mode & 0o500 != 0o500 and _hides_links(scope, place):
            raise PermissionError(
                f"{scope.relative(path)!r} holds what gives labels to other files, so it stays readable."
            )
        with applying(scope, place, edits_of(place, f"give the mode {stat.S_IMODE(mode):o} to"), leaves_data=False):
            unshare(scope, place)
            os.chmod(place.name, stat.S_IMODE(mode), dir_fd=place.folder, follow_symlinks=False)


def _hides_links(scope: Boundary, place: Place) -> bool:
    """The next conversation's scan could not follow them, or read a repository's settings."""
    found = scope.tree.scan(keep_time=scope.keep_time)
    return any(within(path, place.real) for path in (*found.links, *found.repositories, *found.extra))


def require_classified_write(scope: Boundary, path: str) -> None:
    if not scope.context.config.library_config.classified_write:
        raise PermissionError(
            f"{scope.relative(path)!r} is classified, and classifiedWrite is off. Print the value for the user instead."
        )


def require_no_root(scope: Boundary, place: Place) -> None:
    if any(within(root, place.real) for root in scope.policy.known_roots()):
        raise PermissionError(
            f"{scope.relative(place.path)!r} is or holds an allowed root, which stays where it is. "
            "Move or remove what is inside it."
        )


def unshare(scope: Boundary, place: Place) -> None:
    """Give a file with other hard links a copy of its own: those may be protected, or outside the root."""
    if place.info and stat.S_ISREG(place.info.st_mode) and place.info.st_nlink > 1:
        with open(place.open_file(), "rb") as file:
            replace(place, pieces_of(file.fileno(), place.existing().st_size, scope.keep_time))
