"""`cll-jax export`: a folder that predicts without the training stack."""

import shlex

from cll_jax.classifier.model_file import read_model
from cll_jax.cli.shared import console, runtime
from cll_jax.cli.shared.flags import Values
from cll_jax.exporting.folder import export_fitted


def main(values: Values) -> None:
    runtime.start_jax()
    model, _ = read_model(
        values["model_file"], values["model"], values["encoder"], values["method"]
    )
    folder = export_fitted(model, values["out"])
    requirements, script = (
        shlex.quote(str(folder / n)) for n in ("requirements.txt", "predict.py")
    )
    use = (
        f"python {script} IN.csv OUT.csv" if model.columns else f"import {script}, and call predict"
    )
    print(console.printable(f"Wrote {folder}, which agrees with the model. To use it:"))
    print(console.printable(f"  pip install -r {requirements}\n  {use}"))
