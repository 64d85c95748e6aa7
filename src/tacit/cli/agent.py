"""`tacit agent`."""

from __future__ import annotations

import argparse
import os
import re
import sys
from pathlib import Path

from msgspec import structs

from tacit.cli import snippets
from tacit.cli.options import add_config_options, config_from
from tacit.clients.known import CONFIG
from tacit.clients.setup import adopted_config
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
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> int:
    base_url, name, key = _endpoint(arguments)
    arguments.config = arguments.config or adopted_config(Path.cwd())
    config = config_from(arguments)
    if len(key) >= 8:  # a shorter one is a local server's placeholder, and a common word
        config = structs.replace(config, substituted=(*config.substituted, key))
    os.environ.pop("OPENAI_API_KEY", None)  # so that no child process inherits it
    prompt = sys.stdin.buffer.read().decode("utf-8-sig", "replace") if arguments.prompt == "-" else arguments.prompt
    if prompt is not None and not prompt.strip():
        raise ConfigError("-p: the prompt is empty")

    from rich.console import Console

    from tacit.agent.chat import Chat
    from tacit.agent.conversation import Conversation, Limits
    from tacit.agent.model import Model
    from tacit.agent.screen import Screen

    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    screen = Screen(Console(stderr=prompt is not None, markup=False, highlight=False, emoji=False))
    model, limits = Model(base_url, name, key), Limits(arguments.context_tokens, arguments.max_steps)
    conversation = Conversation(config, model, screen, limits, arguments.resume)
    if prompt is None:
        screen.say(f"Tacit · {model} · {arguments.config or 'default policy'}", "bold")
        screen.say("The model acts only through checked Python. /help lists the commands.\n", "dim")
    if not arguments.config and os.path.exists(CONFIG):
        screen.say(f"The {CONFIG} in this folder is not in use. If you trust it, pass -c {CONFIG}\n", "yellow")
    if prompt is None:
        Chat(screen, conversation, lambda: Conversation(config, model, screen, limits)).run()
        return 0
    try:
        answer = conversation.send(prompt)
    finally:
        conversation.close()
    if answer is not None and not (sys.stdout.isatty() and sys.stderr.isatty()):  # or it has just streamed by
        snippets.write(printable(answer.strip()) + "\n")
    return 1 if answer is None else 0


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
