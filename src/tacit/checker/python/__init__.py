"""What both passes know of Python, once. It knows nothing of abstract values, capabilities or diagnostics.

tests/checker/python holds each module to what CPython really does.
"""
