"""Plugins that ship with Tacit. They import nothing of it but `tacit.plugin`, as anyone's would."""
