"""`python -m jaxfourier` runs the command."""

import sys

from jaxfourier._cli import main

if __name__ == "__main__":
    sys.exit(main())
