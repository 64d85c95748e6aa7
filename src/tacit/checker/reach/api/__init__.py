"""Capabilities, their blocks, and classified values. It knows a capability only by its declaration."""
