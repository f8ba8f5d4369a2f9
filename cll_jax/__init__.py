"""Learning from noisy complementary labels: labels that say which class an example is not."""

import lazy_loader

from cll_jax._base.version import __version__ as __version__

# The public names are listed once, in __init__.pyi. Each is imported when it is first used, so that
# the maths does not wait for Flax, pandas or scikit-learn, nor the command's help for JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
