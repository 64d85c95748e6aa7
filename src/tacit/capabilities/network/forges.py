"""Which requests could bring a repository's content. They get no credential: no label or taint would go with it."""

from __future__ import annotations

import re

# The smart, dumb and LFS protocols. A clone holds every secret that was ever committed, and a push cannot be undone.
_GIT = (
    r".*/(info/refs|git-(upload|receive)-pack|git-upload-archive|info/lfs(/.*)?"
    r"|objects/(info/[^/]+|pack/[^/]+|[0-9a-f]{2}/[0-9a-f]{38,}))"
)
_GITHUB_HOSTS = r"((api|www|codeload|gist|raw|uploads)\.)?github\.com|.*\.githubusercontent\.com|.*\.ghe\.com"
# At any other host, the API of Enterprise Server, Gitea or a mirror of either shows by its paths.
_FILES = "contents|git|tarball|zipball|raw|media|archive|readme|commits|compare|pulls|issues"
_GITHUB_PATHS = rf"/api/v[13]/(repos|repositories)/.*|/repos/[^/]+/[^/]+/({_FILES})(/.*)?|/api/v3/(search|gists).*"
_PACKAGES = r"/(api/packages|_registry)/.*"
# What holds no file's text, as a diff, a review comment, a log or a search of code would.
_TRACKER = r"issues|labels|milestones|releases|branches|tags"
_WITHOUT_FILES = (
    rf"(/api/v[13])?/(repos/[^/]+/[^/]+(/({_TRACKER})(/.*)?|/pulls|/actions/runs(/\d+(/jobs)?)?)?"
    r"|user(/repos|/orgs)?|orgs/[^/]+/repos|search/issues|rate_limit)"
)


def is_git(path: str) -> bool:
    return _is(_GIT, path)


def is_github(host: str, path: str, *, is_configured: bool) -> bool:
    """`is_configured` is for the server that `github.baseUrl` names."""
    return (is_configured or _is(_GITHUB_HOSTS, host) or _is(_GITHUB_PATHS, path)) and not _is(_PACKAGES, path)


def holds_no_file(path: str) -> bool:
    return _is(_WITHOUT_FILES, path)


def _is(pattern: str, text: str) -> bool:
    return bool(re.fullmatch(pattern, text, re.IGNORECASE | re.DOTALL))
