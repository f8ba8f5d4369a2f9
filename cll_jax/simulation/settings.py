"""The kinds of labels that can be simulated, and the settings that each one takes."""

import dataclasses
import os
from collections.abc import Collection, Sequence

from numpy.typing import ArrayLike

from cll_jax._base import checks
from cll_jax._base.errors import InputError, unknown_name
from cll_jax._base.notices import listed

_SETTINGS_OF_KIND = {
    "not": ("transition", "per_row"),
    "answers": ("per_row", "annotators"),
    "suggestions": ("accept_rate", "reject_rate"),
    "rules": ("num_rules",),
    "candidates": ("per_row",),
}
KINDS = tuple(_SETTINGS_OF_KIND)

_COVERAGE = checks.number(float, "above 0 and at most 1", lambda x: 0 < x <= 1)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """How labels are simulated. `simulate_labels` describes each setting."""

    transition: ArrayLike | os.PathLike[str] = "uniform"
    noise_rate: float = 0.0
    per_row: int = 1
    coverage: float | None = None
    annotators: Sequence[float] | None = None
    accept_rate: float = 1.0
    reject_rate: float = 1.0
    num_rules: int = 10
    seed: int = 0

    def checked(self, kinds: Collection[str]) -> "Settings":
        """The settings as numbers. One that is set, but that no kind takes, is refused."""
        for kind in kinds:
            if kind not in KINDS:
                raise unknown_name("kind", kind, KINDS)
        taken = {name for kind in kinds for name in _SETTINGS_OF_KIND[kind]}
        for kind, names in _SETTINGS_OF_KIND.items():
            for name in names:
                if name not in taken and self._is_set(name):
                    raise InputError(
                        f"{name} is a setting of the kind {kind!r}, not of {listed(kinds)}."
                    )
        if not isinstance(self.annotators, Collection | None) or isinstance(self.annotators, str):
            raise InputError("annotators must list each one's share of flipped answers.")
        flips = () if self.annotators is None else self.annotators
        return dataclasses.replace(
            self,
            noise_rate=checks.SHARE("noise_rate", self.noise_rate),
            per_row=checks.COUNT("per_row", self.per_row),
            coverage=None if self.coverage is None else _COVERAGE("coverage", self.coverage),
            annotators=[checks.SHARE("Each of annotators", rate) for rate in flips],
            accept_rate=checks.CHANCE("accept_rate", self.accept_rate),
            reject_rate=checks.CHANCE("reject_rate", self.reject_rate),
            num_rules=checks.COUNT("num_rules", self.num_rules),
            seed=checks.SEED("seed", self.seed),
        )

    def _is_set(self, name: str) -> bool:
        value, default = getattr(self, name), getattr(Settings, name)
        return not (isinstance(value, str | int | float | None) and value == default)
