"""Commands never get the real `.git`. They get a private copy, and afterwards the broker carries back what is data.

Out: `lending` picks the repositories, `copy` fills a private git folder, and `store` filters the history for it.
Back: `intake` verifies new objects, `review` puts protected changes to the user, and `carrying` moves refs and index.
Away: `remotes` and `pushing` serve the remote helper in `inside/`. `detours` gets git past the mounts.
docs/git.md has the behaviour.
"""

from tacit.capabilities.commands.git.labels import Sight
from tacit.capabilities.commands.git.lending import Repositories
from tacit.capabilities.commands.git.loan import Loan

__all__ = ["Loan", "Repositories", "Sight"]
