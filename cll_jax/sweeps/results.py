"""What a sweep returns."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import chex
import numpy as np
from numpy.typing import ArrayLike

from cll_jax._base.errors import InputError
from cll_jax.inputs.rows import Rows
from cll_jax.maths.arguments import Variables
from cll_jax.sweeps.grid import RunSpec
from cll_jax.sweeps.records import Record
from cll_jax.training.predictor import Predictor

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class Restored(NamedTuple):
    """A finished run's model, and what turns stored examples into its inputs."""

    predictor: Predictor
    inputs: Callable[[np.ndarray], Rows]


class Run:
    """One finished run of a sweep. `sweep` makes these; they are not built by hand.

    Every entry of its record is both an item and an attribute, as in `run["seed"]` or
    `run.test_accuracy`. The entries are the settings of `sweep`, None where one does not apply,
    each of its method's hyper-parameters, and the figures, of which the main ones are below. A run
    that diverged has no figures but its history.

    Attributes:
        record: All the entries, as results.json holds them.
        id: A hash of the settings and the data.
        test_accuracy: The accuracy on the test rows after the last epoch, from 0 to 1.
        per_class_accuracy: The same for each true class.
        validation_loss: The method's own loss on the held-out complementary labels.
        history: Lists of `epoch`, `train_loss`, `ascent_share`, `validation_loss`,
            `validation_hit_rate` and `test_accuracy`, with an entry for each scored epoch.
        diverged: Whether the loss or the logits stopped being finite.

    Examples:
        >>> import cll_jax
        >>> (run,) = cll_jax.sweep(dataset="digits", model="linear", epochs=2)
        >>> run.method, run["loss"], run.history["epoch"]
        ('backward_ga', 'mae', [1, 2])
        >>> run.labels.shape, run.params["Dense_0"]["kernel"].shape
        ((1437, 10), (10, 64))
    """

    def __init__(self, record: Record, spec: RunSpec, load: Callable[[], Restored]) -> None:
        self.record = record
        self._spec, self._load = spec, load

    def __getitem__(self, name: str) -> Any:
        return self.record[name]

    def __getattr__(self, name: str) -> Any:
        try:
            # `self.record` would recurse on a copy that has not been filled yet.
            return vars(self)["record"][name]
        except KeyError:
            raise AttributeError(f"A run has no {name!r}.") from None

    def __repr__(self) -> str:
        names = ["method", "loss", "noise", "noise_rate", "seed", "test_accuracy"]
        if self.record.get("encoder"):
            names.insert(0, "encoder")
        return f"Run({', '.join(f'{name}={self[name]!r}' for name in names)})"

    @functools.cached_property
    def _restored(self) -> Restored:
        return self._load()

    @property
    def params(self) -> chex.ArrayTree:
        """The network's parameters after the last epoch."""
        return self.variables["params"]

    @property
    def variables(self) -> Variables:
        """The parameters with the other collections, as Flax's `apply` takes them.

        Those of an NNX model are "params" and, if it has any, "state". `nnx.update` takes each.
        """
        weights = self._restored.predictor.weights
        return {"params": weights["params"], **weights["collections"]}

    @property
    def method_params(self) -> chex.ArrayTree:
        """The method's own parameters after the last epoch, or None if it has none."""
        return self._restored.predictor.weights.get("method")

    @property
    def labels(self) -> np.ndarray:
        """The [n, K] counts of the labels that the run was given, held-out rows included."""
        return self._spec.kind.labels(self._spec.settings)

    def predict(self, x: ArrayLike) -> np.ndarray:
        """Predicts the classes of new examples.

        Args:
            x: [n, ...] examples in the form and range of the data set's own. They are scaled, and
                embedded if the run had an encoder, as those were.

        Returns:
            [n] class numbers from 0 to K − 1, in the sorted order of the data set's classes.

        Raises:
            InputError: The run diverged, or its checkpoint has been deleted.

        Examples:
            >>> import cll_jax
            >>> import numpy as np
            >>> (run,) = cll_jax.sweep(dataset="digits", model="linear", epochs=2)
            >>> run.predict(np.zeros((3, 8, 8), np.uint8)).shape
            (3,)
        """
        if self["diverged"]:
            raise InputError("This run diverged, so it has no predictions.")
        predictor, inputs = self._restored
        return predictor.log_probabilities(inputs(self._spec.kind.dataset.as_stored(x))).argmax(1)


@dataclasses.dataclass(frozen=True)
class Results:
    """The runs of a sweep. It has a length, and can be indexed and iterated as a list can.

    Attributes:
        runs: Each `Run`, in the order in which the sweep's lists multiply.

    Examples:
        >>> import cll_jax
        >>> results = cll_jax.sweep(model="linear", epochs=2, noise_rate=[0, 0.2])
        >>> len(results), results[1].noise_rate
        (2, 0.2)
    """

    runs: Sequence[Run]

    def __len__(self) -> int:
        return len(self.runs)

    def __iter__(self) -> Iterator[Run]:
        return iter(self.runs)

    def __getitem__(self, index: int) -> Run:
        return self.runs[index]

    def to_frame(self) -> "pd.DataFrame":
        """Makes a table of the runs.

        Returns:
            One row a run, with its settings and figures. The histories stay with the runs.

        Examples:
            >>> import cll_jax
            >>> results = cll_jax.sweep(model="linear", epochs=2, noise_rate=[0, 0.2])
            >>> results.to_frame()[["noise_rate", "seed", "diverged"]]
               noise_rate  seed  diverged
            0         0.0     0     False
            1         0.2     0     False
        """
        import pandas as pd

        return pd.DataFrame([run.record for run in self.runs]).drop(columns="history")

    def plot(self, x: str = "epoch") -> "Figure":
        """Plots the test accuracy, with a panel for each kind of labels.

        A line is the mean over the seeds, and its band is one standard deviation.

        Args:
            x: What the horizontal axis shows: "epoch" or "noise_rate".

        Returns:
            A matplotlib figure, which shows itself in a notebook and is kept with `savefig`.

        Examples:
            >>> import cll_jax
            >>> results = cll_jax.sweep(model="linear", epochs=2, noise_rate=[0, 0.2])
            >>> results.plot("noise_rate").axes[0].get_xlabel()
            'Noise rate η'
        """
        from cll_jax.sweeps.report.plots import accuracy_plot

        return accuracy_plot([run.record for run in self.runs], x)
