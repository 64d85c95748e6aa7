"""`tacit agent`."""

from __future__ import annotations

import argparse
import json
import os
import re
import sys
from contextlib import closing
from functools import partial

from msgspec import structs

from tacit.cli import log, snippets
from tacit.cli.options import add_config_options, config_from, working_directory
from tacit.config import ConfigError
from tacit.terminal import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [-p PROMPT] [--resume [NAME]] [options]"
    parser.add_argument("-p", "--prompt", help="work on this one message, print the answer and exit; - reads stdin")
    parser.add_argument(
        "--resume", nargs="?", const="", metavar="NAME", help="take up a conversation of this folder (the latest)"
    )
    parser.add_argument("--max-steps", type=_count, default=100, metavar="N", help="replies to one message (100)")
    group = parser.add_argument_group("the agent's model", "It is not trusted with classified data: see --llm-model.")
    group.add_argument("--base-url", metavar="URL", help="an OpenAI-compatible endpoint (OPENAI_BASE_URL)")
    group.add_argument("--model", metavar="NAME", help="a model that can call tools (OPENAI_MODEL)")
    group.add_argument("--api-key", metavar="KEY", help="its key (OPENAI_API_KEY, which other users cannot see)")
    group.add_argument("--context-tokens", type=_count, default=128_000, metavar="N", help="its context (128000)")
    apis = ("auto", "chat", "responses")
    group.add_argument("--api", choices=apis, default="auto", help="Chat Completions or Responses (as the server asks)")
    group.add_argument("--extra-body", type=_fields, default={}, metavar="JSON", help="more fields for every request")
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> int:
    base_url, name, key = _endpoint(arguments)
    started_in = working_directory()
    config = config_from(arguments)
    if len(key) >= 8:  # a shorter one is a local server's placeholder, and a common word
        config = structs.replace(config, substituted=(*config.substituted, key))
    os.environ.pop("OPENAI_API_KEY", None)  # so that no child process inherits it
    prompt = sys.stdin.buffer.read().decode("utf-8-sig", "replace") if arguments.prompt == "-" else arguments.prompt
    if prompt is not None and not prompt.strip():
        raise ConfigError("-p: the prompt is empty")

    from rich.console import Console

    from tacit.agent.chat import Chat
    from tacit.agent.conversation import Conversation, Settings
    from tacit.agent.model import Endpoint, Model
    from tacit.agent.screen import Screen

    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    model = Model(Endpoint(base_url, key, arguments.api, arguments.extra_body), name, arguments.context_tokens)
    settings = Settings(config, arguments.max_steps, started_in)
    screen = Screen(Console(stderr=prompt is not None, markup=False, highlight=False, emoji=False))
    warn = partial(screen.say, style="yellow") if screen.is_terminal else None
    with closing(screen), log.through(warn, has_classified_failures=screen.is_terminal):
        if prompt is None:
            policy = os.path.relpath(config.source, started_in) if config.source else "default policy"
            screen.say(f"Tacit · {model} · {policy}", "bold")
            screen.say("The model acts only through checked Python. /help lists the commands.\n", "dim")
            Chat(screen, Conversation(settings, model, screen, arguments.resume), settings).run()
            return 0
        with closing(Conversation(settings, model, screen, arguments.resume)) as conversation:
            answer = conversation.send(prompt)
    if answer is not None and not (sys.stdout.isatty() and sys.stderr.isatty()):  # or it has just streamed by
        snippets.write(printable(answer.strip()) + "\n")
    return 1 if answer is None or conversation.is_cut else 0


def _endpoint(arguments: argparse.Namespace) -> tuple[str, str, str]:
    key = (arguments.api_key or os.environ.get("OPENAI_API_KEY", "")).strip()
    if named := re.fullmatch(r"\$\{(\w+)\}", key):
        key = os.environ.get(named[1], "").strip()
        if not key:
            raise ConfigError(f"--api-key: the environment has no {named[1]}")
    if not re.fullmatch(r"[ -~]*", key):
        raise ConfigError("the API key has a character that no key has")
    base_url = arguments.base_url or os.environ.get("OPENAI_BASE_URL") or (key and "https://api.openai.com/v1")
    if not base_url:
        raise ConfigError("the agent needs an endpoint: pass --base-url, or set OPENAI_BASE_URL or OPENAI_API_KEY")
    if not re.fullmatch(r"https?://([^\s/@]*@)?([\w.-]+|\[[0-9a-fA-F:.]+\])(:\d{1,5})?(/[!-~]*)?", base_url):
        raise ConfigError("--base-url must be an address such as http://localhost:11434/v1")
    name = arguments.model or os.environ.get("OPENAI_MODEL")
    if not name:
        raise ConfigError("the agent needs a model's name: pass --model, or set OPENAI_MODEL")
    return base_url.rstrip("/").removesuffix("/chat/completions"), name, key


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError("must be a positive whole number")
    return int(text)


def _fields(text: str) -> dict[str, object]:
    try:
        fields = json.loads(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"is not JSON: {error}") from None
    if not isinstance(fields, dict):
        raise argparse.ArgumentTypeError("""must be an object, such as '{"temperature": 0}'""")
    if own := fields.keys() & {"model", "messages", "input", "instructions", "tools"}:
        raise argparse.ArgumentTypeError(f"{min(own)} is the agent's own field")
    return fields
