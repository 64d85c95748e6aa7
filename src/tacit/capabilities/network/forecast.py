"""What the literals of a plan say about its requests, and the policy in words."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable

from tacit.capabilities.network.gate import MAX_HOSTS
from tacit.capabilities.network.headers import DOWNLOAD_METHODS
from tacit.capabilities.network.hosts import Pattern
from tacit.capabilities.network.policy import HostPolicy
from tacit.contracts.forecast import Forecast, Prefix, Refusal, Use

# Only what every parser reads alike, so that checking a plan need not load the HTTP client. The rest is unknown.
_PLAIN_URL = r"(?i)(https?)://([\w.-]+|\[[0-9a-f:.]+\])(?::([0-9]{1,5}))?[/?#]"


def foresee_scope(policy: HostPolicy, use: Use) -> Forecast:
    hosts = _listed(use)
    effects, refusals = [], []
    for host in hosts[:MAX_HOSTS]:
        if not isinstance(host, str):
            effects.append("network: a host that is computed when the plan runs")
            continue
        try:
            pattern = Pattern.parse(host)
        except ValueError as error:
            refusals.append(Refusal(str(error), 'Name hosts like "example.com", "*.example.com" or "localhost:8080".'))
            continue
        effects.append(f"network: {pattern}")
        if refusal := policy.scope_refusal(pattern):
            refusals.append(refusal)
    return Forecast(tuple(dict.fromkeys(effects)), tuple(dict.fromkeys(refusals)))


def foresee_request(policy: HostPolicy, use: Use) -> Forecast:
    scope, target = _scope(use.receiver), _target(use.arguments.get("url"))
    may_be_private = any(pattern.overlaps(private) for pattern in scope for private in policy.private)
    if target is None or target.port is None:
        if may_be_private:
            surely = all(any(private.covers(pattern) for private in policy.private) for pattern in scope)
            return Forecast(taints=surely or None)
        return Forecast(publishes=str(scope[0]) if len(scope) == 1 and scope[0].is_exact else "a public host")
    host, port = target.name, target.port
    refusals: list[Refusal | None] = []
    if any(pattern.matches(host, port) for pattern in scope):
        # The scope's own forecast has spoken for the hosts that it names outright.
        asked = any(pattern.matches(host, port) and policy.scope_refusal(pattern) for pattern in scope)
        if not asked and not policy.may_be_a_job(target):
            refusals.append(policy.request_refusal(host, port, sends=_surely_sends(use)))
    else:
        named = ", ".join(map(str, scope)) or "no host"
        refusals.append(Refusal(f"{host} is outside this scope, which names {named}", "Add it to request_network."))
    if use.operation == "post_classified" or isinstance(use.arguments.get("secret_headers"), dict | list):
        refusals.append(policy.classified_refusal(host, port))
    found = tuple(refusal for refusal in refusals if refusal)
    if policy.is_private(host, port):
        return Forecast(refusals=found, taints=True)
    follows = any(use.arguments.get(name) not in (None, False) for name in ("follow_redirects", "allow_redirects"))
    return Forecast(refusals=found, taints=None if follows and may_be_private else False, publishes=host)


def describe(policy: HostPolicy, may_ask: bool) -> str:
    lines = [f"Open hosts: {_joined(policy.allowed)}."]
    if policy.downloads:
        lines.append(f"For GET and HEAD only: {_joined(policy.downloads)}.")
    if may_ask:
        lines.append('The user is asked about others. For a command, name ["*"].')
    if policy.classified:
        lines.append(f"classifiedHosts, which alone take classified values: {_joined(policy.classified)}.")
    if policy.private:
        lines.append(f"privateHosts, which taint: {_joined(policy.private)}.")
    if policy.credentials.entries:
        lines.append(f"The harness authenticates requests to {_joined(policy.credentials.entries)}.")
    return " ".join(lines)


def _surely_sends(use: Use) -> bool:
    method = use.arguments.get("method") if use.operation == "request" else use.operation
    return isinstance(method, str) and method.upper() not in DOWNLOAD_METHODS


def _joined(patterns: Iterable[object]) -> str:
    return ", ".join(map(str, patterns)) or "none"


def _listed(use: Use) -> list[object]:
    hosts = use.arguments.get("hosts")
    return list(hosts) if isinstance(hosts, list | tuple) else [hosts]


def _scope(request: Use | None) -> list[Pattern]:
    """The scope's hosts, with `*` for each that is not known."""
    return [_pattern(host) or Pattern("*") for host in (_listed(request) if request else [None])]


def _pattern(text: object) -> Pattern | None:
    with contextlib.suppress(ValueError):
        return Pattern.parse(text) if isinstance(text, str) else None
    return None


def _target(url: object) -> Pattern | None:
    """The host and port of a URL. A prefix must run past them: more text could turn them into a user's name."""
    text = url.text if isinstance(url, Prefix) else f"{url}/" if isinstance(url, str) else ""
    found = re.match(_PLAIN_URL, text)
    if not found:
        return None
    scheme, host, port = found.groups()
    return _pattern(f"{host}:{port or (443 if scheme.lower() == 'https' else 80)}")
