"""`python -m experiments.run` is `cll-jax run`."""

import sys

from cll_jax.cli.main import main

if __name__ == "__main__":
    sys.argv.insert(1, "run")
    sys.exit(main())
