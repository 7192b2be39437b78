"""The same as `navlib demo vessel`. Give --help for the options."""

import sys

from navlib.cli import main

if __name__ == "__main__":
    sys.argv[1:1] = ["demo", "vessel"]
    main()
