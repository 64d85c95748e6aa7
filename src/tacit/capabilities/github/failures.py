"""GitHub's refusals, as the exceptions that a Python programmer expects."""

from __future__ import annotations

from collections.abc import Mapping

import msgspec

from tacit.capabilities.github.records import GitHubError

_LONGEST_MESSAGE = 500


class _Detail(msgspec.Struct):
    message: str = ""
    field: str = ""
    code: str = ""


class _Problem(msgspec.Struct):
    message: str = ""
    errors: list[_Detail | str] | None = None


def explanation(body: bytes) -> str:
    """GitHub's own words for what went wrong."""
    try:
        problem = msgspec.json.decode(body, type=_Problem)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return ""
    details = [
        each if isinstance(each, str) else each.message or f"{each.field} {each.code}".strip()
        for each in problem.errors or ()
    ]
    return ": ".join(filter(None, [problem.message, "; ".join(details)]))[:_LONGEST_MESSAGE]


def failure(method: str, subject: str, status: int, headers: Mapping[str, str], body: bytes) -> Exception:
    """`subject` is what the request was about, such as "issue 3 of acme/site"."""
    said = explanation(body)
    quoted = f" GitHub says: {said}" if said else ""
    scopes = _scopes(headers.get("x-oauth-scopes"))  # classic tokens only
    lacks_repo_scope = scopes is not None and "repo" not in scopes
    if 300 <= status < 400:
        # Where it went is left out: that can be a private repository, of which nothing may be told untainted.
        return FileNotFoundError(f"{subject} has moved, and the redirect is not followed. Look it up where it is now.")
    if status == 401:
        return PermissionError(f"GitHub does not accept the token: the user must renew github.token.{quoted}")
    if status == 403:
        return PermissionError(f"GitHub denies the token access to {subject}.{_what_is_missing(headers)}{quoted}")
    if status == 404 and method != "GET" and lacks_repo_scope and "public_repo" not in (scopes or ()):
        return PermissionError(f"the token cannot write {subject}: the user must give it the scope `repo`.")
    if status == 404:
        hint = " The token lacks the scope `repo`, so it sees nothing private." if lacks_repo_scope else ""
        return FileNotFoundError(f"{subject} does not exist, or the token has no access to it.{hint}")
    if status == 410:
        return FileNotFoundError(f"{subject} is deleted or switched off.{quoted}")
    if status in (409, 422) and "already exists" in said:
        return FileExistsError(f"{subject} already exists.{quoted}")
    if status in (400, 422):
        return ValueError(f"the request for {subject} is not valid.{quoted}")
    return GitHubError(f"the request for {subject} failed with status {status}.{quoted}", status)


def _what_is_missing(headers: Mapping[str, str]) -> str:
    if "x-github-sso" in headers:
        return " The user must authorize it for the organization's single sign-on."
    if permissions := headers.get("x-accepted-github-permissions"):
        return f" It needs the permission {permissions}."
    accepted = _scopes(headers.get("x-accepted-oauth-scopes"))
    if accepted and accepted.isdisjoint(_scopes(headers.get("x-oauth-scopes")) or ()):
        return f" It needs the scope {' or '.join(sorted(accepted))}."
    return ""


def _scopes(header: str | None) -> set[str] | None:
    return None if header is None else set(header.replace(",", " ").split())
