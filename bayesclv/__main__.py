"""`python -m bayesclv`."""

import sys

from bayesclv.cli import main

sys.exit(main())
