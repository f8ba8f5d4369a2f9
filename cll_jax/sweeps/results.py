"""What a sweep returns."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from cll_jax._base.errors import InputError
from cll_jax.sweeps.grid import RunSpec
from cll_jax.sweeps.simulation import Simulation
from cll_jax.training import step

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class Trained(NamedTuple):
    """A network's variables, and a function from [n, …] stored examples to their [n] classes."""

    variables: dict[str, Any]
    predict: Callable[[np.ndarray], np.ndarray]

    @classmethod
    def of(
        cls, program: step.Program, state: step.State, told: Any, scaling: tuple[Any, Any]
    ) -> "Trained":
        def predict(x: np.ndarray) -> np.ndarray:
            batches = np.split(x, range(program.batch_size, len(x), program.batch_size))
            return np.concatenate(
                [_predict(program, state, told, step.Inputs(batch, *scaling)) for batch in batches]
            )

        return cls({"params": state.params["model"], **state.collections}, predict)


class Run:
    """One finished run.

    Every entry of its record in results.json is an item and an attribute, as in `run["seed"]` or
    `run.test_accuracy`.
    """

    def __init__(
        self,
        record: dict[str, Any],
        spec: RunSpec,
        simulation: Simulation,
        load: Callable[[], Trained],
    ) -> None:
        self.record = record
        self._spec, self._simulation, self._load = spec, simulation, load

    def __getitem__(self, name: str) -> Any:
        return self.record[name]

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["record"][name]
        except KeyError:
            raise AttributeError(f"A run has no {name!r}.") from None

    def __repr__(self) -> str:
        names = ("method", "loss", "noise", "noise_rate", "seed", "test_accuracy")
        shown = ["encoder", *names] if self.record.get("encoder") else names
        return f"Run({', '.join(f'{name}={self[name]!r}' for name in shown)})"

    @functools.cached_property
    def _trained(self) -> Trained:
        return self._load()

    @property
    def params(self) -> Any:
        """The network's parameters after the last epoch."""
        return self.variables["params"]

    @property
    def variables(self) -> dict[str, Any]:
        """The parameters with the other collections, as Flax's `apply` takes them."""
        return self._trained.variables

    @property
    def labels(self) -> np.ndarray:
        """The [n, K] counts of the labels that the run was given, held-out rows included."""
        return self._simulation.labels(self._spec.settings)

    def predict(self, x: Any) -> np.ndarray:
        """The [n] predicted classes of examples stored as the data set's are."""
        if self["diverged"]:
            raise InputError("This run diverged, so it has no predictions.")
        return self._trained.predict(self._simulation.dataset.as_stored(x))


@functools.partial(jax.jit, static_argnums=0)
def _predict(program: step.Program, state: step.State, told: Any, inputs: step.Inputs) -> jax.Array:
    x = step.scale_inputs(inputs, inputs.x)
    logits = program.network.predict(state.params["model"], state.collections, x)
    return step.decode(program, told, state.params["method"], logits)


@dataclasses.dataclass(frozen=True)
class Results:
    """The runs of a sweep, in the order of its lists."""

    runs: Sequence[Run]

    def __len__(self) -> int:
        return len(self.runs)

    def __iter__(self) -> Iterator[Run]:
        return iter(self.runs)

    def __getitem__(self, index: int) -> Run:
        return self.runs[index]

    def to_frame(self) -> "pd.DataFrame":
        """One row a run, with its settings and figures; histories stay with the runs."""
        import pandas as pd

        return pd.DataFrame([run.record for run in self.runs]).drop(columns="history")

    def plot(self, x: str = "epoch") -> "Figure":
        """Test accuracy against "epoch" or "noise_rate", with a band of one deviation."""
        from cll_jax.sweeps.report.plots import accuracy_plot

        return accuracy_plot([run.record for run in self.runs], x)
