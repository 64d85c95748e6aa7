"""The first pass: what each value may reach, and so which capabilities each line may use.

It runs the snippet on abstract values. A *value* is the set of *atoms* that an expression may be: a scalar, a library's
name, a record, a handle, or a *cell*, which stands for the objects that one place makes. What a cell holds is in the
*store*, by *slot*.

    with request_filesystem(".") as fs:     # fs is {Handle(FileSystem, origins={line 1})}
        rows = [fs.root, "a"]               # rows is {Cell(list)}, whose Item(0) is {Handle(FileEntry, ...)}
    rows[1].upper()                         # fine: Item(1) is {Scalar("str", "a")}
    rows[0].exists()                        # `escape`: the block's end has marked each of its handles as ended

docs/checker.md has the folders, and how to add to them.
"""
