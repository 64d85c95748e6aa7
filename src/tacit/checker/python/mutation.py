"""Which methods and library functions change an object in place."""

from __future__ import annotations


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# The methods of the built-in containers, and of those in `collections`, by what they do to the length.
GROWING_METHODS = _words("add append appendleft extend extendleft insert setdefault update")
SHRINKING_METHODS = _words("clear difference_update discard intersection_update pop popitem popleft remove")
REORDERING_METHODS = _words("move_to_end reverse rotate sort")
CONTAINER_METHODS = (
    GROWING_METHODS
    | SHRINKING_METHODS
    | REORDERING_METHODS
    | _words("subtract symmetric_difference_update __init__ __setitem__ __delitem__")
    | _words("__iadd__ __iand__ __imul__ __ior__ __isub__ __ixor__")
)

# Those of the other objects of the standard library: buffers, parsers, hashes, generators of numbers and so on.
LIBRARY_METHODS = _words(
    """
    add_note add_section byteswap compress decompress done feed flush frombytes fromlist goahead prepare read read_dict
    read_file read_string readinto readline readlines remove_option remove_section reset seed seek set set_seq1
    set_seq2 set_seqs static_order truncate write writeheader writelines writerow writerows
    add_argument add_header add_attachment attach replace_header set_content set_defaults set_payload writestr addfile
    commit execute executemany executescript put put_nowait get_nowait
    """
)
PACKAGE_METHODS = _words("append clear extend fill insert itemset partition pop put remove resize sort update")

# The functions that change their first argument.
FUNCTIONS = frozenset(
    f"{module}.{name}"
    for module, names in {
        "bisect": "insort insort_left insort_right",
        "builtins": "setattr delattr",
        "heapq": "heapify heappop heappush heappushpop heapreplace "
        "heapify_max heappop_max heappush_max heappushpop_max heapreplace_max",
        "numpy": "copyto fill_diagonal place put putmask random.shuffle",
        "operator": "setitem delitem iadd iand iconcat imul ior isub ixor",
        "random": "shuffle",
        "struct": "pack_into",
        "xml.etree.ElementTree": "SubElement indent",
    }.items()
    for name in names.split()
)
