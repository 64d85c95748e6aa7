"""What Python's own kinds of object do: containers, iterators, functions and instances. It knows no library."""
