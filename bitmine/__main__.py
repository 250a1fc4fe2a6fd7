"""`python -m bitmine` is the `bitmine` command."""

import sys

from bitmine.cli import main

if __name__ == "__main__":
    sys.exit(main())
