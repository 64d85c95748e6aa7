"""The HTTP proxy that is a command's only way out. It reaches the hosts of one network scope.

`server` accepts connections, `admission` says where they may go, `forwarding` carries them, and `trust` is the
certificate authority with which HTTPS is read where the proxy must add a credential or tell a download from an upload.
"""

from tacit.capabilities.commands.proxy.server import Proxy

__all__ = ["Proxy"]
