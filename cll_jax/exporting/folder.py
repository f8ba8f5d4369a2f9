"""`export`: the folder, its check against the model, and its requirements."""

import ast
import dataclasses
import importlib.metadata
import json
import os
import re
import shutil
import tempfile
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from cll_jax._base import cleanup
from cll_jax._base.arrays import write_arrays
from cll_jax._base.errors import InputError
from cll_jax._base.version import __version__
from cll_jax.classifier.fitted import FileName, FittedModel
from cll_jax.classifier.model_file import read_model
from cll_jax.exporting.networks import write_encoder, write_network
from cll_jax.exporting.probes import probe_rows
from cll_jax.inputs.embedded import EmbeddingPreprocessor
from cll_jax.inputs.encoders.devices import FLOAT32
from cll_jax.inputs.encoders.pretrained import Pretrained
from cll_jax.inputs.preprocessing import Preprocessor
from cll_jax.inputs.stored import describe_preprocessor
from cll_jax.serving import exported

# The copy has another name, so that it and an installed cll_jax never stand in for each other.
_PACKAGE, _MODEL = "cll_jax_exported", "model"
_SOURCE = Path(__file__).parent.parent
_REQUIRED = (
    *("chardet", "clevercsv", "filelock", "joblib", "numpy", "pandas", "pillow", "platformdirs"),
    *("python-calamine", "xlsxwriter"),
)
# Later releases of these two take 70 MB more.
_BOUNDED = ("onnxruntime>=1.20,<1.28", "pyarrow>=16,<24")
# Log-probabilities may differ by this much. Rounding can send a few rows down another branch of a
# tree.
_TOLERANCE, _LEAST_AGREEING = 0.02, 0.99
_LOWEST_LOG = -20

_SCRIPT = f'''"""Predicts with a model that cll-jax exported.

    pip install -r requirements.txt
    python predict.py IN.csv OUT.csv

Or import it, and call `predict(rows)`. `predict_proba(rows)` follows the order of `classes`.
"""

import sys
from pathlib import Path

_FOLDER = Path(__file__).resolve().parent
sys.path.append(str(_FOLDER))

from {_PACKAGE}._base.errors import InputError  # noqa: E402, F401
from {_PACKAGE}.serving.exported import ExportedModel  # noqa: E402

model = ExportedModel(_FOLDER / "{_MODEL}")
classes, predict, predict_proba = model.classes, model.predict, model.predict_proba

if __name__ == "__main__":
    sys.exit(model.main())
'''


def export(model: object, out: FileName) -> Path:
    """Writes a folder that predicts with neither JAX nor PyTorch, as `cll-jax export` does.

    It holds `predict.py`, `requirements.txt`, the networks as ONNX, and this library's modules for
    reading rows. It is first compared with the model on made-up rows, and refused if they differ.

    Args:
        model: A fitted `ComplementaryClassifier`, or the name of its file.
        out: A folder that is new, empty or an earlier export. Files that you added there stay.

    Returns:
        The folder.

    Examples:
        >>> import runpy, cll_jax
        >>> x, not_labels = [[0.0], [0.1], [0.9], [1.0]] * 10, ["high", "high", "low", "low"] * 10
        >>> folder = cll_jax.export(cll_jax.ComplementaryClassifier().fit(x, not_labels), "shipped")
        >>> runpy.run_path(folder / "predict.py")["predict"]([[0.05]]).tolist()
        ['low']
    """
    is_file = isinstance(model, str | os.PathLike)
    fitted = read_model(model)[0] if is_file else getattr(model, "_fitted", None)  # type: ignore[arg-type]
    if fitted is None:
        raise InputError(
            "model must be a ComplementaryClassifier that has been fitted, or its file."
        )
    return export_fitted(fitted, out)


def export_fitted(fitted: FittedModel, out: FileName) -> Path:
    """`export` for a model that has been read. If it fails, an earlier export stays as it was."""
    folder = Path(out).expanduser()
    if (
        folder.exists()
        and not (folder / _PACKAGE).is_dir()
        and (folder.is_file() or os.listdir(folder))
    ):
        raise InputError(f"{out} is not empty, and is no earlier export. Choose another folder.")
    # ONNX Runtime computes in float32 whatever the fit chose.
    fitted = fitted._replace(preprocessor=_in_float32(fitted.preprocessor))
    try:
        (parent := folder.resolve().parent).mkdir(parents=True, exist_ok=True)
        partial = Path(tempfile.mkdtemp(prefix=".partial-", dir=parent))
        with cleanup.afterwards(lambda: shutil.rmtree(partial)):
            _write_model(fitted, partial / _MODEL)
            _check(fitted, exported.ExportedModel(partial / _MODEL))
            _copy_modules(partial / _PACKAGE)
            (partial / "predict.py").write_text(_SCRIPT, "utf-8")
            (partial / "requirements.txt").write_text(_requirements(fitted.preprocessor), "utf-8")
            folder.mkdir(exist_ok=True)
            for path in sorted(partial.iterdir()):
                if (folder / path.name).is_dir():
                    shutil.rmtree(folder / path.name)
                shutil.move(path, folder / path.name)
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror or error}.") from error
    return folder


def _in_float32(preprocessor: Preprocessor) -> Preprocessor:
    if not isinstance(preprocessor, EmbeddingPreprocessor):
        return preprocessor
    embeddings = list(preprocessor.embeddings)
    for number, encoder in enumerate(preprocessor.encoders):
        if isinstance(encoder, Pretrained):
            encoder = dataclasses.replace(encoder, recipe=encoder.full_recipe(), precision=FLOAT32)
            embeddings[number] = dataclasses.replace(embeddings[number], encoder=encoder)
    return dataclasses.replace(preprocessor, embeddings=tuple(embeddings))


def _write_model(fitted: FittedModel, folder: Path) -> None:
    folder.mkdir()
    preprocessor, guards = fitted.preprocessor, fitted.guards._asdict()
    write_network(fitted.predictor, preprocessor.example_shape, folder / exported.NETWORK)
    for number, encoder in enumerate(preprocessor.encoders):
        if isinstance(encoder, Pretrained) and preprocessor.encoders.index(encoder) == number:
            write_encoder(encoder, folder, number)
    inputs, arrays = describe_preprocessor(preprocessor)
    if reach := guards.pop("reach"):
        arrays |= reach.arrays()
    description = {
        "format": exported.FORMAT,
        "written_by": f"cll_jax {__version__}",
        "classes": fitted.classes.tolist(),
        "inputs": inputs,
        "guards": guards,
    }
    text = json.dumps(description, indent=1, default=lambda value: value.tolist())
    (folder / exported.DESCRIPTION).write_text(text, "utf-8")
    with zipfile.ZipFile(folder / exported.ARRAYS, "w") as archive:
        write_arrays(archive, arrays)


def _check(fitted: FittedModel, copy: exported.ExportedModel) -> None:
    """Compares the networks' own outputs too, since a made-up row may be far and so overruled."""
    rows = probe_rows(fitted.preprocessor)
    with warnings.catch_warnings(action="ignore"):
        wanted, found = (
            [
                network.log_probabilities(each.preprocessor.transform(rows)),
                np.log(each.predict_proba(rows)),
            ]
            for each, network in ((fitted, fitted.predictor), (copy, copy))
        )
    gaps = np.abs(np.maximum(wanted, _LOWEST_LOG) - np.maximum(found, _LOWEST_LOG)).max((0, 2))
    if (differing := np.count_nonzero(~(gaps <= _TOLERANCE))) > (1 - _LEAST_AGREEING) * len(gaps):
        raise InputError(
            f"The export differs from the model on {differing} of {len(gaps)} made-up rows, so "
            "nothing is written. Predict with `cll-jax predict` instead."
        )


def _copy_modules(package: Path) -> None:
    """Copies `serving.exported`, and each module of this library that it imports in turn."""
    waiting, copied = [Path(exported.__file__).relative_to(_SOURCE)], set()
    while waiting:
        if (path := waiting.pop()) in copied:
            continue
        copied.add(path)
        text = "" if path == Path("__init__.py") else (_SOURCE / path).read_text("utf-8")
        waiting += [*_imported(text), *(parent / "__init__.py" for parent in path.parents)]
        (package / path).parent.mkdir(parents=True, exist_ok=True)
        renamed = re.sub(r"^(\s*from )cll_jax\b", rf"\1{_PACKAGE}", text, flags=re.MULTILINE)
        (package / path).write_text(renamed, "utf-8")


def _imported(source: str) -> Iterator[Path]:
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and str(node.module).startswith("cll_jax."):
            base = Path(*str(node.module).split(".")[1:])
            modules = [base, base / "__init__", *(base / alias.name for alias in node.names)]
            paths = (module.with_suffix(".py") for module in modules)
            yield from (path for path in paths if path.name in _files_in(path.parent))


def _files_in(folder: Path) -> list[str]:
    """The exact names, since a file system may take the class `Rows` for the module `rows`."""
    return os.listdir(_SOURCE / folder) if (_SOURCE / folder).is_dir() else []


def _requirements(preprocessor: Preprocessor) -> str:
    """The releases that the export was checked with, of only those libraries that it needs."""
    names = list(_REQUIRED)
    if any(isinstance(each, Pretrained) and each.kind == "text" for each in preprocessor.encoders):
        names.append("tokenizers")
    if getattr(preprocessor, "projection", None) is not None:
        names.append("scipy")
    pinned = (f"{name}=={importlib.metadata.version(name)}" for name in names)
    return "".join(f"{line}\n" for line in sorted([*pinned, *_BOUNDED]))
