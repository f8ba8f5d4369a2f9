"""`python -m cll_jax` is `cll-jax`."""

import sys

from cll_jax.cli.main import main

sys.exit(main())
