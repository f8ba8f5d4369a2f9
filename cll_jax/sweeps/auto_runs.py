"""The runs of a sweep whose method is auto."""

import json

import numpy as np

from cll_jax import auto
from cll_jax._base.progress import Progress
from cll_jax.auto import stored
from cll_jax.datasets.embedded import EmbeddedDataset
from cll_jax.inputs.encoders.pictures import pixel_range
from cll_jax.inputs.rows import Rows
from cll_jax.labels.statements import Labels
from cll_jax.sweeps import outcomes
from cll_jax.sweeps.results import Trained
from cll_jax.sweeps.settings import Settings
from cll_jax.sweeps.simulation import Simulation
from cll_jax.training.choices import Choices


class AutoRuns:
    """The `Pipeline` of method auto. The learner gets inputs, drawn labels and what it is told."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation, self._dataset = simulation, simulation.dataset
        # The work that needs no labels is the same for every run.
        self._learner = auto.Learner(self._rows(self._dataset.x_train))

    def learn(
        self, settings: Settings, on_progress: Progress
    ) -> tuple[outcomes.Outcome, dict[str, np.ndarray]]:
        data, counts = self._dataset, self._simulation.labels(settings).astype(np.float32)
        marks = Labels.from_counts(np.arange(data.num_classes), counts)
        told = self._simulation.assumptions(settings)
        choices = Choices(
            told,
            settings.seed,
            match_shares=settings.class_shares is not None,
            transition_known=not settings.is_named("assume", "uniform"),
        )
        learned = self._learner.learn(marks, choices, on_progress)
        predictions = learned.predictor.log_probabilities(self._rows(data.x_test)).argmax(1)
        outcome = outcomes.pipeline_outcome(
            learned.log_p, counts[marks.labelled_rows], told.t_hat, predictions, data
        )
        description, arrays = stored.describe_predictor(learned.predictor)
        arrays["predictor"] = np.array(json.dumps(description))
        return outcome | {"chosen": learned.description}, arrays

    def restore(self, arrays: dict[str, np.ndarray]) -> Trained:
        description, data = json.loads(str(arrays["predictor"])), self._dataset
        predictor = stored.rebuild_predictor(
            description, arrays, data.x_train.shape[1:], data.num_classes
        )
        return Trained(
            {"params": predictor.weights["params"], **predictor.weights["collections"]},
            lambda x: predictor.log_probabilities(self._rows(x)).argmax(1),
        )

    def _rows(self, x: np.ndarray) -> Rows:
        shift, scale = self._dataset.scaling
        if x.ndim == 4 and x.dtype != np.uint8:  # auto takes images from 0 to 1
            shift, span = pixel_range(self._dataset.x_train)
            scale = 1 / span
        blocks = (("embedding", x.shape[1]),) if isinstance(self._dataset, EmbeddedDataset) else ()
        return Rows(x.shape, lambda rows: (x[rows].astype(np.float32) - shift) * scale, blocks)
