"""Fetches for a command. What arrives is filtered like the rest of the history before the command sees it."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Sequence
from typing import NamedTuple

from tacit.capabilities.commands.git import disk, objects
from tacit.capabilities.commands.git.calls import Call
from tacit.capabilities.commands.git.contents import is_id, is_ref_name
from tacit.capabilities.commands.git.copy import PrivateCopy
from tacit.capabilities.commands.git.labels import MASKED, Labels, Sight
from tacit.capabilities.commands.git.ledger import read_ledger, write_ledger
from tacit.capabilities.commands.git.loan import Loan
from tacit.capabilities.commands.git.program import Git, GitError, as_lines, make_repository
from tacit.capabilities.commands.git.settings import local_path, without_login
from tacit.capabilities.commands.git.store import PrivateHistory, Store
from tacit.capabilities.commands.git.transport import REMOTE, NeedsLogin, Transport
from tacit.contracts.context import Context
from tacit.workspace.defaults import is_dependency_folder
from tacit.workspace.policy import PathPolicy
from tacit.workspace.trails import inside, upwards

_DEEPENING = {"depth": "--depth", "deepen-since": "--shallow-since", "deepen-not": "--shallow-exclude"}


class Download(NamedTuple):
    """What was fetched for a repository that the broker has not lent, such as a new clone."""

    repository: str  # as the command names it
    url: str
    store: Store
    tips: set[str]
    files: list[str]  # below `objects`, as they were handed over


class Remotes:
    """For one command."""

    def __init__(self, loan: Loan) -> None:
        self._loan, self.git, self.copies, self.downloads = loan, loan.lender.git, loan.copies, loan.downloads
        self.for_push: dict[str, dict[str, str]] = {}  # by URL, the refs that git was just told of

    def copy_for(self, call: Call) -> PrivateCopy | None:
        return next((each for each in self.copies if each.repository.path == call.one("repository")), None)

    def connect(self, context: Context, url: str, copy: PrivateCopy | None, *, pushes: bool = False) -> Transport:
        owner, real_url = self._owner(url, copy)
        users = owner or copy
        top = users.repository.checkouts[0].top if users else "/"
        if not self._loan.has_network and not local_path(url, top):
            raise PermissionError("this command has no network: hand request_exec a `net` that names the remote's host")
        settings = users.settings if users else self._loan.lender.everywhere
        return Transport(self._loan, context, real_url, settings, top, is_users=owner is not None, pushes=pushes)

    def empty_repository(self, algorithm: str = "sha1") -> Git:
        return make_repository(self.git, tempfile.mkdtemp(dir=self._loan.folder), algorithm)

    def refs_of(self, remote: Transport) -> list[tuple[str, str]]:
        """Each name with its id, or with `ref: ` and its target."""
        git = self.empty_repository()
        try:
            listed = remote.run(git, "ls-remote", "--symref", REMOTE)
        finally:
            disk.remove(git.git_dir)
        return [(name, value) for value, _, name in (line.partition("\t") for line in listed.split("\n")[:-1])]

    def list_refs(self, context: Context, call: Call) -> None:
        pushes = call.one("kind") != "list"
        remote = self.connect(context, call.one("url"), self.copy_for(call), pushes=pushes)
        try:
            listed = self.refs_of(remote)
            if pushes:
                self.for_push[call.one("url")] = {name: id for name, id in listed if is_id(id)}
        except NeedsLogin:
            if not pushes:
                remote.ask_for_login()
            listed = [] if pushes else self.refs_of(remote)  # the question about the push covers the login
        lines = {name: value for name, value in listed if not value.startswith("ref: ")}
        is_long = any(len(value) == 64 for value in lines.values())
        lines |= {name: "@" + value[5:] for name, value in listed if name == "HEAD" and value[5:] in lines}
        if pushes:
            lines = {name: value for name, value in lines.items() if is_ref_name(name)}
        copy = self.copy_for(call)
        algorithm = "sha256" if is_long else "sha1" if lines or not copy else copy.store.algorithm
        header = [f":object-format {algorithm}"] if call.options("object-format") else []
        call.answer(as_lines([*header, *(f"{value} {name}" for name, value in lines.items())]))

    def fetch(self, context: Context, call: Call) -> None:
        wants = {name: id for id, _, name in (each.partition(" ") for each in call.all("want"))}
        if not wants or not all(
            is_id(id) and (name in ("HEAD", id) or is_ref_name(name)) for name, id in wants.items()
        ):
            raise ValueError("that is no ref to fetch")
        url, copy = call.one("url"), self.copy_for(call)
        algorithm = "sha256" if len(next(iter(wants.values()))) == 64 else "sha1"
        if copy and copy.store.algorithm != algorithm:
            raise ValueError("the remote has another object format")
        remote, git = self.connect(context, url, copy), self.empty_repository(algorithm)
        # Another server could answer with a tree that names a masked blob, and leave the blob for us to supply.
        is_direct = copy is not None and self._owner(url, copy)[0] is copy
        before = disk.read(f"{copy.repository.path}/shallow") if copy else None
        if copy and is_direct:
            git = git.with_objects(copy.store.real_objects)
            known = sorted(copy.baseline.real.tips())
            disk.write(f"{git.git_dir}/packed-refs", as_lines(f"{each} refs/known/{each}" for each in known))
            if before:
                disk.write(f"{git.git_dir}/shallow", before)
        present = git.kinds({id for name, id in wants.items() if name == id})
        if any(kind != "commit" for kind in present.values()):
            raise PermissionError("only a commit can be fetched by its id")
        refspecs = as_lines(f"+{name}:refs/fetched/{at}" for at, name in enumerate(wants))
        arguments = ["fetch", "-q", "--no-tags", "--no-write-fetch-head", "--update-shallow", *_depth(call)]
        arguments += [f"--filter={each}" for each in call.options("filter") if is_direct]
        git = git.with_settings([] if is_direct else [("fetch.unpacklimit", "1")])
        try:
            remote.run(git, *arguments, "--stdin", REMOTE, stdin=refspecs)
        except NeedsLogin:
            remote.ask_for_login()
            remote.run(git, *arguments, "--stdin", REMOTE, stdin=refspecs)
        tips = set(git.ask("for-each-ref", "--format=%(objectname)", "refs/fetched"))
        # A tree or a blob has no path to be masked by. A partial clone's blobs have had theirs from its history.
        by_id = objects.peeled(git, {id for name, id in wants.items() if name == id})
        if not {"commit", *(["blob"] if is_direct else [])}.issuperset(by_id.values()):
            raise PermissionError("only a commit can be fetched by its id")
        shallow = disk.read(f"{git.git_dir}/shallow")
        if copy is None:
            self._hand_over(context, call, remote, git, tips, algorithm)
        else:
            if not is_direct:
                self._inherit_masks(copy, [each for each in self._related(url, git) if each is not copy], git, tips)
                reached = git.ask("rev-list", "--objects", "--no-object-names", "--stdin", lines=tips)
                objects.transfer(git, reached, copy.store.real_objects, f"{git.git_dir}/objects")
                ends = set(os.fsdecode(before or b"").split()).difference(reached)
                shallow = as_lines(sorted(ends.union(os.fsdecode(shallow or b"").split()))) or None
            self._show(context, copy, tips, shallow)
            disk.remove(git.git_dir)
        if shallow != before:
            disk.write(f"{call.folder}/shallow", shallow or b"")

    def fetch_large_file(self, context: Context, call: Call) -> None:
        if not (wanted := re.fullmatch(r"(([0-9a-f]{2})([0-9a-f]{2})[0-9a-f]{60}) (\d+)", call.one("want"))):
            raise ValueError("that is no LFS object")
        name, copy = "lfs/objects/" + "/".join(wanted.group(2, 3, 1)), self.copy_for(call)
        owners = [each.repository.path for each in ([copy] if copy else self.copies)]
        if not (path := next((f"{each}/{name}" for each in owners if os.path.isfile(f"{each}/{name}")), None)):
            urls = [copy.settings.get("remote.origin.url"), *copy.settings.urls()] if copy else []
            urls += [each.url for each in self.downloads if each.repository == call.one("repository")]
            if not (url := next(filter(None, urls), None)):
                raise GitError("there is no remote to get it from")
            remote, git = self.connect(context, without_login(url), copy), self.empty_repository()
            if not remote.has_login:  # an LFS server names the hosts to download from, and nothing checks those
                remote.ask_for_login()
            home = copy.repository.path if copy else git.git_dir
            pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{wanted[1]}\nsize {wanted[4]}\n"
            git = git.with_settings([("lfs.storage", f"{home}/lfs"), ("remote.lfsdefault", REMOTE)])
            remote.run(git, "lfs", "smudge", stdin=pointer.encode())
            path = f"{home}/{name}"
        disk.copy(os.path.realpath(path), f"{call.folder}/answer")

    def _owner(self, url: str, first: PrivateCopy | None) -> tuple[PrivateCopy | None, str]:
        """The repository in which the user has set up this remote, and its URL with any login."""
        for copy in (*filter(None, [first]), *self.copies):
            added = read_ledger(copy.repository.path).added_urls
            for real in copy.settings.urls():
                if real not in added and _same(without_login(real), url):
                    return copy, real
        return None, url

    def _related(self, url: str, fetched: Git) -> list[PrivateCopy]:
        owner = self._owner(url, None)[0]
        return [each for each in self.copies if each is owner or fetched.kinds(each.baseline.real.tips())]

    def _inherit_masks(self, copy: PrivateCopy, related: Sequence[PrivateCopy], fetched: Git, tips: set[str]) -> None:
        """What is masked in one checkout of a history must not be read by fetching it into another."""
        if related:
            ledger = read_ledger(copy.repository.path)
            for path, version in objects.changes(fetched, objects.commits(fetched, tips, ())):
                if version and any(each.labels.in_history(path) & MASKED for each in related):
                    ledger.secret.add(version.id)
            write_ledger(copy.repository.path, ledger)

    def _show(self, context: Context, copy: PrivateCopy, tips: set[str], shallow: bytes | None) -> None:
        real = copy.repository.path
        if shallow != disk.read(f"{real}/shallow"):
            if shallow:
                disk.write(f"{real}/shallow", shallow)
            else:
                disk.remove(f"{real}/shallow")
        try:
            copy.add_history(tips)
        except PrivateHistory:
            context.taint("fetching a history that has private files")
            raise PermissionError("what was fetched has private files, which taints: run the command again") from None

    def _hand_over(
        self, context: Context, call: Call, remote: Transport, git: Git, tips: set[str], algorithm: str
    ) -> None:
        policy, repository = context.shared(PathPolicy), call.one("repository")
        related = self._related(call.one("url"), git)
        is_projects = inside(repository, self._loan.sight.roots) and not any(
            map(is_dependency_folder, upwards(repository))
        )
        shown = [f"{git.git_dir}/objects"]
        # A public dependency's test keys are nobody's secret, and it may not build without them.
        if is_projects or related or not remote.is_anonymous:
            top = re.sub(r"/\.git(/modules(?=/)|\Z)", "", repository) if is_projects else f"{policy.start}/clone"
            labels = Labels(policy, Sight(("/",)), [os.path.normpath(top)])
            labels.related = [each.labels for each in related]
            store = Store(self.git, f"{git.git_dir}/filtered", git.git_dir, algorithm, may_be_private=False)
            secret = {blob for each in self.copies for blob in each.store.secrets if each.store.hides(blob)}
            try:
                store.update(labels, tips, secret=git.kinds(secret))
            except PrivateHistory:
                context.taint("fetching a history that has private files")
                store.may_be_private = True
                store.update(labels, tips, secret=git.kinds(secret))
            shown = [store.objects, store.stand_ins]
            files = [name for folder in shown for name in disk.listing(folder)]
            self.downloads.append(Download(repository, call.one("url"), store, tips, files))
        for folder in shown:
            for name in disk.listing(f"{folder}/pack"):
                disk.copy(f"{folder}/pack/{name}", f"{call.folder}/pack/{name}")


def _depth(call: Call) -> list[str]:
    names = _DEEPENING | ({"depth": "--deepen"} if "true" in call.options("deepen-relative") else {})
    return [f"{flag}={value}" for name, flag in names.items() for value in call.options(name) if value != "0"]


def _same(one: str, other: str) -> bool:
    return one.rstrip("/").removesuffix(".git") == other.rstrip("/").removesuffix(".git")
