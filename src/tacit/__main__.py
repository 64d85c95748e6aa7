"""`python -m tacit`."""

import sys

if __name__ == "__main__":
    # `-m` puts the working directory first on the path. Agents write there, so nothing may be imported from it.
    if not sys.flags.safe_path:
        del sys.path[0]
    from tacit.cli import main

    sys.exit(main())
