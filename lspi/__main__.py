import sys

from lspi.cli import main

sys.exit(main())
