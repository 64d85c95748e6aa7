"""The clients that can be set up, by the name that `tacit setup` takes."""

from tacit.clients.claude import ClaudeCode
from tacit.clients.client import Client
from tacit.clients.codex import Codex
from tacit.clients.copilot import Copilot
from tacit.clients.gemini import Gemini
from tacit.clients.opencode import OpenCode

CLIENTS: dict[str, Client] = {each.name: each for each in (ClaudeCode(), OpenCode(), Codex(), Gemini(), Copilot())}
