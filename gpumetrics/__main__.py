"""`python -m gpumetrics`."""

import sys

from gpumetrics._command.main import main

if __name__ == "__main__":
    sys.exit(main())
