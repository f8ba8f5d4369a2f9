"""Learning from noisy complementary labels: labels that say which class an example is not."""

from cll_jax._base.version import __version__ as __version__

# The public names are listed once, in __init__.pyi. Each is imported when it is first used, so that
# the maths does not wait for Flax, pandas or scikit-learn, nor the command's help for JAX. Even
# lazy_loader is imported late, because a command cannot handle Ctrl-C until this file has run.


def __getattr__(name: str) -> object:
    import lazy_loader

    find, _, names = lazy_loader.attach_stub(__name__, __file__)
    globals().update(__getattr__=find, __all__=names)
    return names if name == "__all__" else find(name)


def __dir__() -> list[str]:
    from cll_jax import __all__ as names

    return list(names)
