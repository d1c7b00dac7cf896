"""`python -m sayso`."""

import os
import sys

from sayso.cli import main

if __name__ == "__main__":
    code = main()
    if sys.argv[1:2] == ["hook"]:  # all is closed and flushed, and the host need not wait for modules to unload
        os._exit(code)
    raise SystemExit(code)
