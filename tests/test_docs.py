"""The Python examples of the manual run, and its reference is complete."""

import inspect
import re
from pathlib import Path

import pytest

import cll_jax
from cll_jax import models
from cll_jax.cli.main import COMMANDS
from cll_jax.inputs.encoders.checkpoints import is_installed

ROOT = Path(__file__).parent.parent
REFERENCE = (ROOT / "docs/reference/python.md").read_text("utf-8")
ENCODERS = [pytest.mark.extras, pytest.mark.skipif(not is_installed(), reason="needs `encoders`")]


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/guide/own-data.md",
        "docs/guide/maths.md",
        "docs/guide/running.md",
        "docs/guide/methods.md",
        "docs/reference/python.md",
        pytest.param("docs/guide/pictures-and-text.md", marks=ENCODERS),
    ],
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    assert examples
    exec("\n".join(examples), {})


def test_every_link_between_pages_leads_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        for file, anchor in re.findall(
            r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
        ):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name} links to {file}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
                assert anchor in anchors, f"{page.name} links to {file}#{anchor}"


@pytest.mark.parametrize("module", [cll_jax, cll_jax.losses, cll_jax.theory, models])
def test_the_reference_has_every_public_name_with_its_arguments(module):
    for name in module.__all__:
        value = getattr(module, name)
        entry = re.search(rf"^\| `{name}[(`].*|`cll_jax\.{name}`", REFERENCE, re.MULTILINE)
        assert entry, f"{name} is missing"
        if inspect.isfunction(value) and name != "sweep":
            listed = re.findall(r"(?:\(|, )(\w+)", entry[0].split("`")[1])
            assert listed == list(inspect.signature(value).parameters), name


def test_the_reference_has_every_parameter_of_the_estimator():
    section = REFERENCE.split("## The estimator")[1].split("\n## ")[0]
    assert set(cll_jax.ComplementaryClassifier().get_params()) <= set(
        re.findall(r"`(\w+)`", section)
    )


@pytest.mark.parametrize("command", COMMANDS)
def test_the_reference_has_every_command_with_its_flags(cli, command):
    def flags_under(heading):
        return set(re.findall(r"`--(\w+)", REFERENCE.split(f"### {heading}\n")[1].split("\n#")[0]))

    flags = set(re.findall(r"^  --(\w+)", cli(command, "--help")[1], re.MULTILINE))
    own = flags_under(f"`cll-jax {command}`")
    assert own <= flags <= own | flags_under("Flags for tables")
