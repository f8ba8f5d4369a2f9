import pytest

from cll_jax import InputError, InputWarning
from cll_jax.cli.shared.flags import Flags


@pytest.fixture
def flags():
    flags = Flags("try DATA [flags]", "Tries.", ["data"])
    flags.add("out", "The output.", "out.csv")
    flags.add("batch_size", "Rows in a step.", kind=int)
    flags.add("quiet", "Say nothing.", False, bool)
    flags.add_list("ignore", "Columns.")
    flags.add_list("answers", "Sheets.", files=True)
    return flags


@pytest.mark.filterwarnings("error")
def test_repeated_lists_add_up(flags):
    values = flags.parse(["d.csv", "--ignore=a, b", "--ignore", '"c, d",e', "--batch-size=3"])
    assert values == {
        "data": "d.csv",
        "out": "out.csv",
        "batch_size": 3,
        "quiet": False,
        "ignore": ["a", "b", "c, d", "e"],
        "answers": None,
    }


def test_a_file_may_have_a_comma_in_its_name(flags, tmp_path):
    (sheet := tmp_path / "May, June.csv").touch()
    values = flags.parse(["d.csv", f"--answers={sheet}", "--answers=a.csv,b.csv"])
    assert values["answers"] == [str(sheet), "a.csv", "b.csv"]


@pytest.mark.parametrize(
    ("arguments", "name", "last"),
    [
        (["--out=a.csv", "--out", "b.csv"], "out", "b.csv"),
        (["--batch_size=1", "--batch-size=2"], "batch_size", 2),
        (["--quiet", "--noquiet"], "quiet", False),
    ],
)
def test_the_last_of_a_repeated_value_counts_with_a_warning(flags, arguments, name, last):
    with pytest.warns(InputWarning, match=f"--{name} .* 2 times.* {last}"):
        assert flags.parse(["d.csv", *arguments])[name] == last


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["d.csv", "--batchsize=1"], r"Unknown flag --batchsize\. Did you mean --batch_size\?"),
        (["d.csv", "--zzz"], r"Unknown flag --zzz\. See --help"),
        (["d.csv", "--batch_size=many"], "batch_size=many"),
        (["d.csv", "e.csv"], "Unexpected argument 'e.csv'"),
        ([], "DATA is missing"),
    ],
)
def test_a_mistake_is_named(flags, arguments, message):
    with pytest.raises(InputError, match=message):
        flags.parse(arguments)


@pytest.mark.filterwarnings("error")
def test_a_flagfile_stands_for_its_lines(flags, tmp_path):
    (inner := tmp_path / "inner").write_text("--quiet\n")
    text = f"--batch-size=3\r\n# A note.\r\n\r\n--out=a b.csv\r\n--ignore=a,b\n--flagfile={inner}"
    (file := tmp_path / "flags").write_text(text, "utf-8-sig")
    values = flags.parse(["d.csv", "--flagfile", str(file), "--batch_size=4", "--ignore=c"])
    assert (values["batch_size"], values["out"], values["quiet"]) == (4, "a b.csv", True)
    assert values["ignore"] == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "No such file"), (b"--zzz=1", "Unknown flag --zzz"), (b"\xff\xfe-\x00", "UTF-8")],
)
def test_a_faulty_flagfile_is_named(flags, tmp_path, content, message):
    if content:
        (tmp_path / "flags").write_bytes(content)
    with pytest.raises(InputError, match=message):
        flags.parse(["d.csv", f"--flagfile={tmp_path / 'flags'}"])


def test_help_gives_each_flag_with_its_default(flags, capsys):
    with pytest.raises(SystemExit, match="0"):
        flags.parse(["--help"])
    assert capsys.readouterr().out.splitlines()[4:-2] == [
        "  --out                 The output. Default: out.csv.",
        "  --batch_size          Rows in a step.",
        "  --quiet               Say nothing. Default: False.",
        "  --ignore              Columns.",
        "  --answers             Sheets.",
    ]
