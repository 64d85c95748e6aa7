"""One rule for each kind of node. It knows values only through the folders below it."""
