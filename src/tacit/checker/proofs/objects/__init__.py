"""What Python's own kinds of object do: numbers, containers, iterators and functions. It knows no library."""
