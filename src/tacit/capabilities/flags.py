"""The functions that read the conversation's flags."""

from tacit.contracts.capability import Functions


class Flags(Functions):
    def is_tainted(self) -> bool:
        """Whether private data has been touched."""
        return self.context.is_tainted()

    def saw_untrusted(self) -> bool:
        """Whether a stranger's text has been read."""
        return self.context.saw_untrusted()
