"""Carries what is data from a command's git folder back to the real one."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from tacit.capabilities.commands.git import disk, objects, refs, review, worktree
from tacit.capabilities.commands.git.configuring import carry_settings
from tacit.capabilities.commands.git.contents import (
    HELD_PATCHES,
    STATE_FOLDERS,
    Contents,
    as_returned,
    commits_named_in,
    ids_in,
    is_id,
    is_local,
    is_log,
    read_contents,
    read_real_contents,
    split_prefix,
)
from tacit.capabilities.commands.git.copy import Baseline
from tacit.capabilities.commands.git.index import (
    ASSUME_UNCHANGED,
    FILE,
    INTENT_TO_ADD,
    LINK,
    PROGRAM,
    SKIP_WORKTREE,
    SUBMODULE,
    Entry,
    Index,
    encode_index,
    read_index,
)
from tacit.capabilities.commands.git.intake import take_large_files
from tacit.capabilities.commands.git.labels import GUARDED, MASKED
from tacit.capabilities.commands.git.layout import Checkout, Repository
from tacit.capabilities.commands.git.ledger import spelled, write_ledger
from tacit.capabilities.commands.git.objects import Change
from tacit.capabilities.commands.git.program import Git, GitError
from tacit.capabilities.commands.git.settings import Settings
from tacit.contracts.context import Context
from tacit.contracts.questions import Question
from tacit.workspace.history import Recording
from tacit.workspace.patterns import CLASSIFIED, CLOSED, SETTINGS, join
from tacit.workspace.taint import TaintedFiles
from tacit.workspace.trails import inside

_LOCK_SECONDS = 3


@dataclass
class Return:
    """One repository's way back. `source` is the command's git folder, which may hold anything."""

    context: Context
    git: Git
    repository: Repository
    source: str
    baseline: Baseline
    settings: Settings
    reviewer: review.Review

    def __post_init__(self) -> None:
        self.intake, self.labels, self.ledger = self.reviewer.intake, self.reviewer.labels, self.reviewer.ledger
        self.algorithm = self.intake.algorithm

    def carry(self) -> set[str]:
        """Returns the guarded files that are now as the index has them. Nothing has changed if the user says no."""
        real, prefixes = self.repository.path, [each.prefix for each in self.repository.checkouts]
        self._is_strangers = self.ledger.is_adopted or not self.baseline.indexes  # a command has cloned what it holds
        self._theirs = read_contents(self.source, prefixes)
        self._moves = self._allowed_moves()
        self._logs, self._state = self._changed_files()
        self._indexes = {each.prefix: self._returned_index(each) for each in self.repository.checkouts}
        needed = self._vet()
        if self.context.is_tainted():  # a message, or the name of a branch, can hold what it has read
            self.context.shared(TaintedFiles).add([real])
        self.intake.deliver(needed, os.path.realpath(f"{real}/objects"))
        take_large_files(f"{self.source}/lfs/objects", os.path.realpath(f"{real}/lfs/objects"))
        self.ledger.secret.update(filter(self.intake.hides, needed) if self._is_strangers else ())
        tops = [top for top, prefix in self.repository.checkouts if prefix not in self.baseline.indexes]
        earlier = (each for each in self.labels.sight.masked | self.labels.sight.protected if inside(each, tops))
        self.ledger.users_files.update(
            os.path.relpath(each, real) for each in earlier if not inside(each, self.reviewer.made)
        )
        write_ledger(real, self.ledger)
        with ExitStack() as locks:
            for prefix in prefixes:
                locks.enter_context(_locked_index(f"{real}/{prefix}index"))
            settled = self._apply(read_real_contents(self.git, real, prefixes))
        carry_settings(self)
        self._mention_hooks()
        accounted: set[str] = set()
        try:
            for checkout in settled:
                accounted |= self._finish_checkout(checkout)
        except OSError as error:
            self.context.tell(f"git: not every protected or masked file has followed the checkout: {error}")
        write_ledger(real, self.ledger)
        return accounted

    def _allowed_moves(self) -> refs.Moves:
        moves = refs.differences(self.baseline.lent, self._theirs)
        for name in [name for name, (_, new) in moves.items() if not refs.may_move(name, new)]:
            del moves[name]
            self.context.tell(f"git: the change to {name[:200]} was not kept, as it could mislead the user's own git.")
        return moves

    def _changed_files(self) -> tuple[dict[str, bytes], dict[str, bytes | None]]:
        """The lines that were added to each reflog, and each state file's new text."""
        lent, theirs = self.baseline.lent.files, self._theirs.files
        logs: dict[str, bytes] = {}
        state: dict[str, bytes | None] = {}
        for name in (name for name in {*lent, *theirs} if lent.get(name) != theirs.get(name)):
            earlier, text = lent.get(name, b""), theirs.get(name)
            if name == "info/exclude":  # with `!`, a line could bring a classified file back into `git add`
                lines = set(earlier.splitlines())
                added = (line for line in (text or b"").splitlines() if line not in lines and line[:1] not in b"!#")
                logs[name] = b"".join(b"\n" + line + b"\n" for line in added)
            elif name == refs.STASH_LOG:
                state[name] = refs.new_lines(b"", text or b"") or None
            elif is_log(name):
                ref = name.replace("logs/", "", 1)
                if text and ref in self._theirs.refs and refs.may_move(ref, self._theirs.refs[ref]):
                    logs[name] = refs.new_lines(earlier, text)
            elif text is None:
                state[name] = state[name.replace("rebase-apply/", f"{HELD_PATCHES}/")] = None
            else:
                place, state_text = as_returned(name, text, earlier)
                state[place] = state_text
        return {name: text for name, text in logs.items() if text}, state

    def _returned_index(self, checkout: Checkout) -> Index:
        """Without the marks that were put in for the command, and with none that would hide a change from the user."""
        top, prefix = checkout
        before, index = self.baseline.indexes.get(prefix, {}), {}
        theirs = read_index(self.git, f"{self.source}/{prefix}".rstrip("/"), self.algorithm, self.intake.true_folders)
        for key, entry in theirs.items():
            if entry == before.get(key):
                index[key] = entry
                continue
            if entry.version.mode not in (FILE, PROGRAM, LINK, SUBMODULE):
                raise GitError("the index is damaged")
            old, flags = before.get(key), entry.flags & INTENT_TO_ADD
            marks = old.flags & (SKIP_WORKTREE | ASSUME_UNCHANGED) if old else 0
            if self.labels.at(top, key[0]) & GUARDED or self.intake.hides(entry.version.id):
                index[key] = old if old and old.version == entry.version else Entry(entry.version, flags | marks)
                continue
            if entry.flags & SKIP_WORKTREE and self.settings.is_on("core.sparsecheckout"):
                marks |= 0 if os.path.lexists(join(top, key[0])) else SKIP_WORKTREE
            index[key] = Entry(entry.version, flags | entry.flags & marks, entry.stat)
        return index

    def _staged(self, prefix: str) -> list[Change]:
        before, after = self.baseline.indexes.get(prefix, {}), self._indexes[prefix]
        staged: list[Change] = [
            (key[0], entry.version)
            for key, entry in after.items()
            if key not in before or before[key].version != entry.version
        ]
        kept = {path for path, _ in after}
        return staged + [(path, None) for path, _ in before if path not in kept]

    def _vet(self) -> list[str]:
        """Returns the objects that the real store must have."""
        git, lent = self.intake.seen, self.baseline.lent
        tips = {new for _, new in self._moves.values() if new and is_id(new)}
        local = {new for name, (_, new) in self._moves.items() if new in tips and is_local(name)}
        mentioned: set[str] = set()
        for name, text in (*self._logs.items(), *self._state.items()):
            ids = self._named_commits(name, text or b"", {*local, *self.reviewer.own})
            mentioned |= ids
            if not name.endswith(("FETCH_HEAD", "ORIG_HEAD", "logs/HEAD")) and "logs/refs/remotes/" not in name:
                local |= ids
        tips |= mentioned
        for id, kind in objects.peeled(git, tips).items():
            named = [each.id for each in objects.files_of(git, id).values()] if kind == "tree" else [id]
            if any(map(self.intake.hides, named)):
                raise GitError("a ref would name the content of a masked file, which must stay masked")
        staged = [each for prefix in self._indexes for each in self._staged(prefix)]
        blobs = {version.id for _, version in staged if version and version.mode != SUBMODULE}
        needed = self.intake.reached(tips | blobs, lent.tips())
        heads = {head for prefix in self._indexes if (head := self._theirs.resolve(f"{prefix}HEAD"))}
        heads.update(*(ids_in(self._theirs.files.get(f"{prefix}MERGE_HEAD", b"")) for prefix in self._indexes))
        self._confirmed = self.reviewer.doubtful(local | heads, staged, heads)
        if self._confirmed:
            paths = ", ".join(sorted({path for path, _ in self._confirmed}))[:300]
            self._confirm(
                "Keep commits or staged changes to files that commands cannot write?",
                self._confirmed,
                f"git: the command's commits or index change {paths}, which needs the user's yes. So the repository "
                "is as it was before the command, though its working files are not",
            )
        return needed

    def _named_commits(self, name: str, text: bytes, vetted: set[str]) -> set[str]:
        """One that does not exist yet could be fetched later, and would then pass for vetted."""
        names = commits_named_in(name, text) - commits_named_in(name, self.baseline.lent.files.get(name, b""))
        names -= vetted  # most often all, which saves asking git
        found = self.intake.seen.ask("cat-file", "--batch-check=%(objectname)", lines=names) if names else []
        if not all(map(is_id, found)):
            raise GitError(f"{name} names a commit that is not there")
        return set(found)

    def _confirm(self, title: str, changes: list[Change], denial: str) -> None:
        before = {path: entry.version for each in self.baseline.indexes.values() for (path, _), entry in each.items()}
        items = (f"in {self.repository.checkouts[0].top}", *review.listed(changes, self.labels))
        detail = review.as_diff(self.intake.seen, changes, before)
        self.context.confirm(Question(title, items, ("once", "no"), detail), denial)
        self.ledger.approve(changes)

    def _apply(self, now: Contents) -> list[Checkout]:
        """Returns the checkouts whose index came back."""
        real, then, moves = self.repository.path, self.baseline.real, self._moves
        lost = {name for name, move in moves.items() if now.refs.get(name) not in move}
        if refs.STASH_LOG in self._state and now.files.get(refs.STASH_LOG) != then.files.get(refs.STASH_LOG):
            lost.add("refs/stash")
        settled = []
        for checkout in self.repository.checkouts:
            head = f"{checkout.prefix}HEAD"
            branch = self._theirs.refs.get(head, "").removeprefix("ref: ")
            has_moved = self._theirs.resolve(head) != then.resolve(head) or head in moves
            is_overtaken = head in then.refs and (now.refs.get(head), now.resolve(head)) != (
                then.refs[head],
                then.resolve(head),
            )
            if branch in lost or (has_moved and is_overtaken):
                lost |= {head, branch} & moves.keys()
            else:
                settled.append(checkout)
        for name in sorted(lost):
            wanted = self._theirs.resolve(name) or "nothing"
            self.context.tell(
                f"git: the user or another command changed {name[:200]} meanwhile, so it stays as they left it. "
                f"This command had it at {wanted}."
            )
        kept = self.context.for_snippet(Recording)
        moves = {name: move for name, move in moves.items() if name not in lost and now.refs.get(name) != move[1]}
        for prefix in {split_prefix(name)[0] for name in moves}:
            own = {split_prefix(name)[1]: move for name, move in moves.items() if split_prefix(name)[0] == prefix}
            kept.moving_refs(f"{real}/{prefix}".rstrip("/"), own)
        prefixes = {each.prefix for each in settled}
        state = {
            name: text
            for name, text in self._state.items()
            if ("refs/stash" not in lost if name == refs.STASH_LOG else split_prefix(name)[0] in prefixes)
        }
        with ExitStack() as recorded:
            for name in {*state, *([refs.STASH_LOG] if "refs/stash" in moves else [])}:
                recorded.enter_context(kept.changing(f"{real}/{name}"))
            refs.move(self.git, real, moves)
            self._write_state(state, kept)
        logs = {name: text for name, text in self._logs.items() if name.replace("logs/", "", 1) not in lost}
        refs.write_logs(real, now, logs, [f"{prefix}logs/HEAD" for prefix in prefixes] if moves else ())
        for checkout in settled:
            self._write_index(checkout.prefix, kept)
        return settled

    def _write_state(self, state: dict[str, bytes | None], kept: Recording) -> None:
        real = self.repository.path
        for name, text in state.items():
            if text is None:
                disk.remove(f"{real}/{name}")
            else:
                disk.write(f"{real}/{name}", text)
        # A folder that the command has finished with goes whole, with the files that it was never shown.
        for folder in {os.path.dirname(name) for name, text in state.items() if text is None}:
            lent_name = folder.replace(HELD_PATCHES, "rebase-apply")
            is_state = os.path.basename(folder) in STATE_FOLDERS and os.path.isdir(f"{real}/{folder}")
            if is_state and not any(name.startswith(f"{lent_name}/") for name in self._theirs.files):
                with kept.changing(f"{real}/{folder}", below=True):
                    disk.remove(f"{real}/{folder}")

    def _write_index(self, prefix: str, kept: Recording) -> None:
        """Entry by entry, so that what the user has staged meanwhile stays."""
        before, after = self.baseline.indexes.get(prefix, {}), self._indexes[prefix]
        changed = _changed_paths(before, after)
        if not changed:
            return
        git_dir = f"{self.repository.path}/{prefix}".rstrip("/")
        now = read_index(self.git, git_dir, self.algorithm, (f"{self.repository.path}/objects",))
        if now != before:
            changed -= _changed_paths(before, now)
            after = {key: each for key, each in now.items() if key[0] not in changed} | {
                key: each for key, each in after.items() if key[0] in changed
            }
        # Git trusts an entry only if its file is older than the index.
        stamps = [disk.stamp(f"{self.source}/{prefix}index"), disk.stamp(f"{git_dir}/index") if now != before else None]
        modified = min([time.time_ns(), *(each[1] for each in stamps if each)])
        with kept.changing(f"{git_dir}/index"):
            disk.write(f"{git_dir}/index", encode_index(after, self.algorithm), modified=modified)

    def _finish_checkout(self, checkout: Checkout) -> set[str]:
        top, prefix = checkout
        before, after = self.baseline.indexes.get(prefix, {}), self._indexes[prefix]
        lags = worktree.lagging(
            top, before, after, self.labels, self.reviewer.made, f"{self.source}/{prefix}", self.algorithm
        )
        # Whether a classified file was edited is not for the model to know.
        if edited := [each.path for each in lags if each.is_edited and not each.labels & CLASSIFIED]:
            self.context.tell(f"git: {_some(edited)} had changes of the user's, and did not follow the checkout.")
        if closed := [each.path for each in lags if each.labels & CLOSED]:
            self.context.tell(f"git: {_some(closed)} is Tacit's own, and only the user's git brings it in line.")
        behind, lags = lags, [each for each in lags if not each.is_edited and not each.labels & CLOSED]
        approved = set(self.ledger.approved)
        unasked = [
            each
            for each in lags
            if (change := (each.path, each.version)) not in self._confirmed
            and (each.labels & SETTINGS or (self._is_strangers and spelled(change) not in approved))
            and (each.labels & GUARDED) != CLASSIFIED
        ]
        if unasked:
            try:
                changes = [(each.path, each.version) for each in unasked]
                self._confirm("Let protected files follow git's checkout?", changes, "not written")
            except PermissionError:
                lags = [each for each in lags if each not in unasked]
                paths = _some([each.path for each in unasked])
                self.context.tell(f"git: {paths} did not follow the checkout, which needs the user's yes.")
        self.ledger.withheld.update(spelled((each.path, each.version)) for each in behind)
        self.ledger.withheld -= {spelled((each.path, each.version)) for each in lags}
        write_ledger(self.repository.path, self.ledger)
        real = self.intake.seen.with_objects(os.path.realpath(f"{self.repository.path}/objects"))
        worktree.bring_in_line(real, lags, top, self.repository.path, self.labels, self.context.for_snippet(Recording))
        for path, version in self._staged(prefix):
            is_plain = version and self.intake.hides(version.id) and not self.labels.at(top, path) & MASKED
            if version and is_plain and worktree.holds_stand_in(join(top, path), version):
                self.context.tell(f"git: {path[:200]} holds a stand-in, as a masked file once had the same content.")
        return {each.real for each in lags}

    def _mention_hooks(self) -> None:
        hooks = {f"hooks/{name}" for name in disk.listing(f"{self.source}/hooks") if not name.endswith(".sample")}
        lent = self.baseline.hooks
        new = [
            name for name in hooks if name not in lent or disk.read(f"{self.source}/{name}") not in (lent[name], None)
        ]
        if new := [name for name in new if b"git lfs " not in (disk.read(f"{self.source}/{name}") or b"")]:
            self.context.tell(f"git: {_some(sorted(new))} was not kept, since a hook would run outside the sandbox.")


def _changed_paths(before: Index, after: Index) -> set[str]:
    gone = {path for path, _ in before.keys() - after.keys()}
    return gone | {key[0] for key, entry in after.items() if not entry.is_like(before.get(key))}


def _some(paths: list[str]) -> str:
    return ", ".join(path[:100] for path in paths[:5]) + (f" and {len(paths) - 5} more" if len(paths) > 5 else "")


@contextmanager
def _locked_index(path: str) -> Iterator[None]:
    """Git's own lock, which keeps the user's commit or checkout from coming in between."""
    deadline = time.monotonic() + _LOCK_SECONDS
    while True:
        try:
            os.close(os.open(f"{path}.lock", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666))
            break
        except FileExistsError:
            if time.monotonic() > deadline:
                raise GitError(f"another git holds {path}.lock") from None
            time.sleep(0.01)
    try:
        yield
    finally:
        os.unlink(f"{path}.lock")
