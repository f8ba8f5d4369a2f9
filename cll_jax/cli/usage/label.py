"""The flags of `cll-jax label`."""

from cll_jax.cli.shared.flags import Flags
from cll_jax.cli.usage.questions import add_questioner_flags

DEFAULT_SHEET = "answers.csv"


def flags() -> Flags:
    flags = Flags(
        "cll-jax label DATA --classes=a,b,c --answers=answers.csv [flags]",
        "Serves a page that shows one picture, text or row at a time, and asks whether it is of\n"
        "one class. Each answer is saved at once in the last sheet of --answers, a .csv or .tsv\n"
        f"file that need not exist (default: {DEFAULT_SHEET}). Stop with Ctrl-C; the same command\n"
        "goes on. In Python, this is `cll_jax.LabellingPage`.",
        ["data"],
    )
    flags.add(
        "choose",
        "informative picks the questions that teach most, audit asks random rows about their "
        "predicted class, and random asks them about random classes.",
        "informative",
    )
    flags.add("port", "Default: the one that the sheet had last time, or any free one.", kind=int)
    flags.add("host", "Where to listen; 0.0.0.0 lets other machines connect.", "127.0.0.1")
    flags.add_list("trusted_hosts", "Further names by which browsers may call this machine.")
    flags.add(
        "browser",
        "Open the page in a browser, or not with --nobrowser. Default: if run from a terminal.",
        kind=bool,
    )
    add_questioner_flags(flags)
    flags.descriptions["show"] = (
        "The columns that the page shows, as a,b. Default: all but ids, labels and ignored ones."
    )
    return flags
