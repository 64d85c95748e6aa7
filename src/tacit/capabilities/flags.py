"""The functions that read the conversation's flags."""

from tacit.contracts.capability import Functions


class Flags(Functions):
    def is_tainted(self) -> bool:
        """Whether private data has been touched. From then on nothing goes to a public place, in any session."""
        return self.context.is_tainted()

    def saw_untrusted(self) -> bool:
        """Whether a tool has returned text that a stranger could have written."""
        return self.context.saw_untrusted()
