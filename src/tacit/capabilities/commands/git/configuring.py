"""Carries back the settings that a command has changed."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import TYPE_CHECKING

from tacit.capabilities.commands.git import disk, settings
from tacit.capabilities.commands.git.program import GitError
from tacit.contracts.questions import Question

if TYPE_CHECKING:
    from tacit.capabilities.commands.git.carrying import Return

# Git's account of the folder itself, and what Tacit has put there.
_STRUCTURAL = (
    *("core.repositoryformatversion", "core.bare", "core.worktree", "core.logallrefupdates", "core.sparsecheckout"),
    *("extensions.", "sparse.", "url."),
)


def carry_settings(way: Return) -> None:
    """A harmless one goes to the real repository. Any other holds for later commands, and for nothing outside."""
    text = disk.read(f"{way.source}/config")
    if text is None or text == settings.encode(way.baseline.settings):
        return
    lent, theirs = settings.by_key(way.baseline.settings), settings.by_key(settings.parse(way.git, text))
    users, ledger = settings.by_key(way.settings.own), way.ledger
    with_login = {settings.without_login(url): url for url in way.settings.urls()}
    kept: settings.Values = {}
    for key in (key for key in {**lent, **theirs} if lent.get(key) != theirs.get(key)):
        values = theirs.get(key, [])
        if key.startswith(_STRUCTURAL) or key.endswith(".vcs"):
            continue
        if settings.may_return(key, values):
            kept[key] = [with_login.get(each, each) if settings.is_url_key(key) else each for each in values]
            ledger.settings.pop(key, None)
        elif values:
            ledger.settings[key] = values[-1:]
            way.context.tell(f"git: {key[:100]} is set for commands only, and not for the user's own git.")
        else:
            ledger.settings.pop(key, None)
    redirected = [key for key, values in kept.items() if values and _redirects(key, values, users, kept, way)]
    if redirected and not _is_allowed(way, [f"{key} = {', '.join(theirs[key])}" for key in redirected]):
        kept = {key: values for key, values in kept.items() if key not in redirected}
    file = os.path.realpath(f"{way.repository.path}/config")
    for key, values in kept.items():
        if settings.is_url_key(key):
            ledger.added_urls.update(each for each in values if each not in with_login.values())
        if key in users:
            if settings.is_destination(key) and not values and key.startswith("remote."):
                ledger.removed[key] = list(map(settings.without_login, users[key]))
            with suppress(GitError):  # it may come from an included file
                way.git.run("config", "--file", file, "--unset-all", "--", key)
        for value in values:
            way.git.run("config", "--file", file, "--add", "--", key, value)


def _redirects(key: str, values: list[str], users: settings.Values, kept: settings.Values, way: Return) -> bool:
    """Whether a push of the user's that went to one place would now go to another."""
    if not settings.is_destination(key) or key.startswith("submodule."):
        return False
    earlier = users.get(key) or way.ledger.removed.get(key) or users.get(key.replace(".pushurl", ".url"))
    if settings.is_url_key(key):
        is_users = not set(earlier or ()) <= way.ledger.added_urls
        return is_users and list(map(settings.without_login, values)) != list(
            map(settings.without_login, earlier or ())
        )
    known = set(way.settings.urls()) - way.ledger.added_urls
    urls = {**users, **kept}.get(f"remote.{values[-1]}.url", [values[-1]])
    return bool(known) and values != ["."] and not set(urls) <= known | way.ledger.pushed_urls


def _is_allowed(way: Return, lines: list[str]) -> bool:
    items = (f"in {way.repository.checkouts[0].top}", *lines)
    try:
        way.context.confirm(Question("Change where your own git pushes?", items, ("once", "no")), "not kept")
    except PermissionError:
        way.context.tell(f"git: {'; '.join(lines)[:300]} was not kept: it changes where the user's own pushes go.")
        return False
    return True
