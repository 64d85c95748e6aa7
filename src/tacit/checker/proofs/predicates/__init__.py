"""Reading a `Where`, a contract or an annotation. It owes no proof itself."""
