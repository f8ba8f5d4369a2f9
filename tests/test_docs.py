"""The manual's examples run, its commands are valid, and its links lead somewhere."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

import cll_jax
from cll_jax.cli.main import COMMANDS
from cll_jax.cli.usage import flags_of
from cll_jax.inputs.encoders.checkpoints import is_installed

ROOT = Path(__file__).parent.parent
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text("utf-8")
    for pattern in ("*.md", "docs/**/*.md", "examples/*.md", "experiments/results/README.md")
    for path in sorted(ROOT.glob(pattern))
}
ENCODERS = [pytest.mark.extras, pytest.mark.skipif(not is_installed(), reason="needs `encoders`")]
MARKS = {"docs/guide/pictures-and-text.md": ENCODERS}
PERCENTAGE = r"(\d+\.\d)%"
# The example has 258 rows, so another machine's rounding can move a figure by a few of them.
PERCENTAGE_POINTS = 3


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.DOTALL | re.MULTILINE)


def command_lines(page):
    """The arguments of each call of `cll-jax` in the page's shell blocks."""
    script = (
        "".join(blocks(page, "(?:bash|sh|shell|console)")).replace("\\\n", " ").replace("…", "")
    )
    script = script.replace("python -m experiments.run", "cll-jax run")
    lines = re.findall(r"^(?:\$ |time )?cll-jax (.*)", script, re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def prose(page):
    return re.sub(r"^```.*?^```", "", PAGES[page], flags=re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [pytest.param(p, marks=MARKS.get(p, ())) for p in PAGES if blocks(p, "python")]
)
def test_the_python_blocks_run(page, beside_examples, request):
    code = "\n".join(blocks(page, "python"))
    if (name := "facebook/dinov2-small") in code:
        code = code.replace(name, request.getfixturevalue("picture_encoder"))
    exec(compile(code, f"blocks of {page}", "exec"), {})


@pytest.mark.parametrize("page", [page for page in PAGES if command_lines(page)])
@pytest.mark.filterwarnings("error::cll_jax.InputWarning")
def test_the_command_lines_have_valid_flags(page):
    for command, *arguments in command_lines(page):
        assert command in COMMANDS
        flags_of(command).parse(arguments)


def test_the_readmes_example_prints_what_the_readme_shows(cli, beside_examples):
    fit, predict = (line for line in command_lines("README.md") if "penguins" in " ".join(line))
    status, output, errors = cli(*fit)
    assert status == 0, errors
    printed = {re.sub(PERCENTAGE, "%", line): line for line in output.splitlines()}
    (shown,) = blocks("README.md", "text")
    for line in shown.splitlines():
        figures = re.findall(PERCENTAGE, printed[re.sub(PERCENTAGE, "%", line)])
        expected = [float(figure) for figure in re.findall(PERCENTAGE, line)]
        assert list(map(float, figures)) == pytest.approx(expected, abs=PERCENTAGE_POINTS)
    assert cli(*predict)[0] == 0
    assert len(Path("predictions.csv").read_text("utf-8").splitlines()) == 1 + 86


def test_the_readmes_sweep_runs(cli):
    (sweep,) = (line for line in command_lines("README.md") if "--dataset=digits" in line)
    status, _, errors = cli(*sweep, "--epochs=2", "--train_size=200")
    assert status == 0, errors
    assert "9 runs" in errors


def test_the_readmes_accuracies_are_those_of_the_results_page():
    headline = re.search(
        r"With one label an image.*?not like for like", prose("README.md"), re.DOTALL
    )
    figures = re.findall(PERCENTAGE, headline[0])
    assert len(figures) == 3
    assert all(f"| {figure} ±" in PAGES["docs/results/auto.md"] for figure in figures)


def test_the_files_that_contributing_names_exist():
    paths = re.findall(r"`((?:cll_jax|tests|docs)/[\w./]*)`", PAGES["CONTRIBUTING.md"])
    assert [path for path in paths if "NAME" not in path and not (ROOT / path).exists()] == []


@pytest.mark.parametrize("page", [page for page in PAGES if not page.startswith("docs/")])
def test_the_links_lead_somewhere(page):
    """`make docs` checks the pages under docs/."""
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = ((ROOT / page).parent / file).resolve() if file else ROOT / page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_reference_has_every_public_name_and_every_flag(cli):
    fill_in = runpy.run_path(str(ROOT / "docs/reference/generate.py"))["on_page_markdown"]
    rendered = re.findall(r"^::: cll_jax\.(\w+)$", fill_in(PAGES["docs/reference/python.md"]), re.M)
    assert sorted(rendered) == sorted(cll_jax.__all__)
    sections = fill_in(PAGES["docs/reference/commands.md"]).split("\n## cll-jax ")[1:]
    for command, section in zip(COMMANDS, sections, strict=True):
        in_help = re.findall(r"^  --(\w+)", cli(command, "--help")[1], re.MULTILINE)
        assert re.findall(r"^\| `--(\w+)`", section, re.MULTILINE) == in_help
