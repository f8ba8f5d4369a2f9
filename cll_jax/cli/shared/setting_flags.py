"""A run's settings as flags."""

from collections.abc import Iterable

from cll_jax.cli.shared.flags import Flags
from cll_jax.sweeps.settings import OPTIONS


def add_setting_flags(flags: Flags, names: Iterable[str], lists: bool = True) -> None:
    """Defines them as text, which `parse_options` checks as it does `sweep`'s keywords."""
    for name in names:
        option = OPTIONS[name]
        star = "* " if lists and option.metadata["sweeps"] else ""
        default = "" if option.default is None else f" Default: {option.default}."
        flags.add(name, f"{star}{option.metadata['help']}{default}")
