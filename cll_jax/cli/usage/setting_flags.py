"""A run's settings as flags. They are defined as text, and checked as `sweep`'s keywords are."""

from collections.abc import Iterable

from cll_jax.cli.shared.flags import Flags
from cll_jax.sweeps.settings import OPTIONS

# The one value of each of these is itself a list.
_LIST_VALUED = ("noise_pairs", "class_shares")


def add_setting_flags(flags: Flags, names: Iterable[str], *, sweeps: bool) -> None:
    """Adds a flag for each setting. With `sweeps`, those that can be swept take lists."""
    for name in names:
        option = OPTIONS[name]
        text = option.help
        if option.default is not None:
            text += f" Default: {option.default}."
        if sweeps and option.sweeps:
            flags.add_list(name, f"* {text}", files=True)
        elif name in _LIST_VALUED:
            flags.add_list(name, text)
        else:
            flags.add(name, text)
