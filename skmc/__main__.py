"""``python -m skmc`` runs the ``skmc`` command."""

import sys

from skmc.cli import main

if __name__ == "__main__":
    sys.exit(main())
