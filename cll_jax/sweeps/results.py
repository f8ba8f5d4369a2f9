"""What a sweep returns."""

import dataclasses
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import chex
import numpy as np
from numpy.typing import ArrayLike

from cll_jax._base.errors import InputError
from cll_jax.inputs.rows import Rows
from cll_jax.maths.arguments import Variables
from cll_jax.methods import MethodState
from cll_jax.sweeps.grid import RunSpec
from cll_jax.sweeps.records import Record, read_results
from cll_jax.training.predictor import Predictor

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class Restored(NamedTuple):
    """A finished run's model, and what turns stored examples into its inputs."""

    predictor: Predictor
    inputs: Callable[[np.ndarray], Rows]
    method_state: Callable[[], MethodState]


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
        estimated_shares: The class shares, if the labels showed them to be unequal.
        saw_true_labels: Whether it was `supervised`, or assumed a matrix that was `measured`.
        diverged: Whether the loss or the logits stopped being finite.

    Examples:
        >>> import cll_jax
        >>> (run,) = cll_jax.sweep(dataset="digits", model="linear", epochs=2)
        >>> run.method, run["loss"], run.history["epoch"]
        ('backward_ga', 'mae', [1, 2])
        >>> run.labels.shape, run.params["Dense_0"]["kernel"].shape
        ((1437, 10), (10, 64))
    """

    def __init__(self, record: Record, spec: RunSpec | None, load: Callable[[], Restored]) -> None:
        self.record = record
        self._known_spec, self._load = spec, load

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

    @property
    def _spec(self) -> RunSpec:
        return self._known_spec or _only_figures()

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
    def method_state(self) -> MethodState:
        """What the method remembered after the last epoch, with an entry for every training row."""
        return self._restored.method_state()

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
        return self.predict_proba(x).argmax(1)

    def predict_proba(self, x: ArrayLike | None = None) -> np.ndarray:
        """Gives the probabilities of the classes.

        Args:
            x: [n, ...] examples, as for `predict`. By default they are the test rows.

        Returns:
            [n, K] probabilities: the softmax of the scores that the method decodes.

        Examples:
            >>> import cll_jax
            >>> (run,) = cll_jax.sweep(dataset="digits", model="linear", epochs=2)
            >>> run.predict_proba().shape
            (360, 10)
        """
        if self["diverged"]:
            raise InputError("This run diverged, so it has no predictions.")
        dataset, (predictor, inputs, _) = self._spec.kind.dataset, self._restored
        rows = inputs(dataset.x_test if x is None else dataset.as_stored(x))
        return np.exp(predictor.log_probabilities(rows))

    def confusion_matrix(self) -> np.ndarray:
        """Counts the test rows by their class and their prediction.

        Returns:
            [K, K] counts, with the true class in the row.

        Examples:
            >>> import cll_jax
            >>> (run,) = cll_jax.sweep(dataset="digits", model="linear", epochs=2)
            >>> counts = run.confusion_matrix()
            >>> bool(abs(counts.trace() / counts.sum() - run.test_accuracy) < 1e-6)
            True
        """
        dataset = self._spec.kind.dataset
        counts = np.zeros((dataset.num_classes,) * 2, int)
        np.add.at(counts, (dataset.y_test, self.predict_proba().argmax(1)), 1)
        return counts


def _only_figures() -> NoReturn:
    raise InputError(
        "A run that was loaded has its figures, but not its data or its code. For its model, "
        "repeat the call of sweep with the same out, which trains nothing again."
    )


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

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> "Results":
        """Reads the finished runs of earlier sweeps, without their data.

        Args:
            folder: The `out` of a sweep, its results.json, or a folder with several of those below.

        Returns:
            The runs, with their settings and figures but not their models.

        Examples:
            >>> import cll_jax
            >>> _ = cll_jax.sweep(model="linear", epochs=2, seed=[0, 1], out="kept")
            >>> [run.seed for run in cll_jax.Results.load("kept")]
            [0, 1]
        """
        records = read_results(Path(folder).expanduser())
        return cls([Run(record, None, _only_figures) for record in records])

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

    def to_latex(self) -> str:
        """Makes the table of `cll-jax report`, which needs the package booktabs.

        A cell is the mean ± deviation over the seeds, each at the learning rate that validation
        chose. The best of a column is bold, and so is any that a paired t-test finds no worse.

        Returns:
            A `table` environment, with a caption that says what was measured.

        Examples:
            >>> import cll_jax
            >>> results = cll_jax.sweep(model="linear", epochs=2, method=["scl_nl", "forward"])
            >>> results.to_latex().splitlines()[0]
            '\\\\begin{table}'
        """
        from cll_jax.sweeps.report.comparison import to_latex
        from cll_jax.sweeps.report.sweep_report import SweepReport

        report = SweepReport([run.record for run in self.runs])
        return to_latex(report.comparison, report.caption(marker="Bold"))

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
