"""The line between a project's conversations and `tacit watch`.

Each watcher listens on a socket in the project's state folder, and conversations connect to it. That way round, whoever
reached the socket could still read nothing and answer nothing. A message is one line of JSON.
"""

from tacit.workspace.watch.sending import Watch

__all__ = ["Watch"]
