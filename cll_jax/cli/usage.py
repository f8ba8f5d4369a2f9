"""Each command's flags, apart from its work.

`cli/NAME.py` has `main(values)`, which is imported only once the flags are parsed. Nothing here
imports JAX, pandas, scikit-learn or matplotlib, so that `--help` and a mistyped flag are answered
at once. The manual's command reference is made from this module.
"""

from collections.abc import Iterable

from cll_jax.cli.shared.flags import Flags
from cll_jax.sweeps.settings import OPTIONS
from cll_jax.training.protocols import CRITERIA

DEFAULT_QUESTIONS = 250

DEFAULT_SHEET = "answers.csv"

CHECK_SETTINGS = (
    "transition",
    "assume",
    "noise",
    "noise_rate",
    "noise_pairs",
    "gce_q",
    "class_shares",
)

# The one value of each of these is itself a list.
_LIST_VALUED = ("noise_pairs", "class_shares")


def fit_flags() -> Flags:
    flags = Flags(
        "cll-jax fit DATA [--not_column=COLUMN] [--answers=FILE] [flags]",
        "Trains a classifier on a CSV, TSV, Parquet, Excel or JSON table, from any mix of classes\n"
        "ruled out, answers, suggestions, rules and candidates. It says how it read each column\n"
        "and how far to trust the result, and writes a model file.",
        ["data"],
    )
    add_label_flags(flags)
    flags.add("out", "The model file.", "model.cll")
    add_report_flag(flags)
    _add_parameters(flags)
    add_reading_flags(flags)
    return flags


def _add_parameters(flags: Flags) -> None:
    """Adds a flag for each parameter of `ComplementaryClassifier`, with the same default."""
    add_class_flags(flags)
    add_input_flags(flags)
    flags.add(
        "transition",
        "A CSV file of P(label | class) with a row for each class, if you know how the labels of "
        "--not_column are biased. Default: uniform.",
    )
    flags.add_list("class_shares", "Each class's share if it is known, as a=0.7,b=0.3 or in order.")
    flags.add("method", "auto, or any method of `cll-jax run`.", "auto")
    flags.add_list("hyperparameters", "Values for those of the method, such as tau=0.5,alpha=1.")
    flags.add(
        "effort",
        "normal, or high: trains a convolutional network on the pixels of --image_column, with no "
        "encoder. That takes minutes to hours, and resumes if it is stopped. Default: normal.",
    )
    flags.add("loss", "The base loss of a method other than auto.")
    flags.add("model", "The network: linear, mlp or module:Class. Default: chosen.")
    flags.add("epochs", "Passes over the rows. Default: chosen.", kind=int)
    flags.add("batch_size", "Rows in a step. Default: chosen.", kind=int)
    flags.add("learning_rate", "The first rate. Default: chosen.", kind=float)
    flags.add("weight_decay", "The L2 penalty; auto chooses it from held-out labels.", kind=float)
    flags.add("optimizer", "As for `cll-jax run`, with a method other than auto. Default: adam.")
    flags.add("schedule", "As for `cll-jax run`, with a method other than auto. Default: constant.")
    flags.add("precision", "float32, or bfloat16 products with a method other than auto.")
    flags.add("augment", "As for `cll-jax run`, with a method other than auto. Default: none.")
    flags.add("folds", "The folds that give the report its held-out labels, 2 to 20.", 5, int)
    flags.add("random_state", "Decides the folds, the initialisation and the batches.", 0, int)


def predict_flags() -> Flags:
    flags = Flags(
        "cll-jax predict MODEL_FILE DATA [flags]",
        "Writes DATA's rows in order, with `prediction` and a probability `p_CLASS` for each\n"
        "class. Given the rows' labels, it weighs them in, as far as training found them\n"
        "reliable.",
        ["model_file", "data"],
    )
    flags.add("out", "A .csv, .tsv, .parquet, .xlsx or .jsonl file.", "predictions.csv")
    flags.add(
        "min_confidence",
        "Adds `confidence`, the largest probability, and leaves `prediction` empty where that is "
        "below this number.",
        kind=float,
    )
    add_label_flags(flags, weights=False)
    add_model_flags(flags)
    add_reading_flags(flags)
    return flags


def evaluate_flags() -> Flags:
    flags = Flags(
        "cll-jax evaluate MODEL_FILE DATA [--label_column=COLUMN] [--answers=FILE] [flags]",
        "Judges a model by labels that it was not trained on: true ones, classes ruled out, or\n"
        "answers to random questions and audits. It gives the accuracy, and each class's\n"
        "precision and recall.",
        ["model_file", "data"],
    )
    flags.add("label_column", "The column of true classes; the same as --known_column.")
    add_label_flags(flags)
    add_report_flag(flags)
    add_model_flags(flags)
    add_reading_flags(flags)
    return flags


def export_flags() -> Flags:
    flags = Flags(
        "cll-jax export MODEL_FILE --out=DIR [flags]",
        "Writes a folder that predicts with neither JAX nor PyTorch, and checks it against the\n"
        "model. Install DIR/requirements.txt, and run `python DIR/predict.py IN.csv OUT.csv`.",
        ["model_file"],
    )
    flags.add("out", "The folder, which must be new, empty or an earlier export.", "exported")
    add_model_flags(flags)
    return flags


def ask_flags() -> Flags:
    flags = Flags(
        "cll-jax ask DATA --classes=a,b,c [flags]",
        "Writes a sheet of questions, each of which asks whether one row is of one class. Fill in\n"
        "`answer` with yes, no or the right class. Then give the sheet to `fit --answers`, or to\n"
        "`ask --answers` for another round. In Python, this is `cll_jax.Questioner`.",
        ["data"],
    )
    flags.add(
        "choose",
        "informative picks the questions that teach most, audit asks random rows about their "
        "predicted class, and random asks them about random classes. Default: informative if "
        "there are labels, a model, or texts to compare with the classes' names; otherwise random.",
    )
    flags.add(
        "questions",
        f"How many to ask. Default: {DEFAULT_QUESTIONS}, or one for each row of a first random "
        "sheet.",
        kind=int,
    )
    flags.add(
        "out",
        "A .csv, .tsv, .xlsx, .parquet or .jsonl file; never one that holds answers.",
        "questions.csv",
    )
    flags.add("rows", "The rows of a first random sheet, in place of --questions.", kind=int)
    flags.add("per_row", "Its questions for each row, about different classes.", 1, int)
    add_questioner_flags(flags)
    return flags


def label_flags() -> Flags:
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


def simulate_flags() -> Flags:
    flags = Flags(
        "cll-jax simulate DATA --label_column=COLUMN [flags]",
        "Swaps a table's true labels for simulated weaker ones, to try `fit` before collecting\n"
        "any, and prints the command for that. In Python, this is `cll_jax.simulate_labels`.",
        ["data"],
    )
    flags.add(
        "label_column",
        "The column of true classes, which is not written. A row without a class gets no label.",
    )
    flags.add_list(
        "kind", "Any of not, answers, suggestions, rules and candidates, as a,b. Default: not."
    )
    flags.add(
        "out",
        "A .csv, .tsv, .parquet, .xlsx or .jsonl file. Answers and suggestions go beside it, as "
        "marked_answers.csv and marked_suggestions.csv.",
        "marked.csv",
    )
    flags.add("not_column", "The name of the new column of the kind not.", "not")
    _add_settings(flags)
    _add_rounds(flags)
    flags.add("id_column", "The column that names the rows on a sheet. Default: id, or numbers.")
    add_input_flags(flags)
    add_reading_flags(flags)
    return flags


def _add_rounds(flags: Flags) -> None:
    """Adds the flags of `simulate_questions`."""
    flags.add(
        "questions",
        "Play rounds of so many chosen questions in all, and plot the accuracy beside that of "
        "random questions and of full labels. In Python, this is `cll_jax.simulate_questions`.",
        kind=int,
    )
    flags.add("per_round", "The questions of one round. Default: a tenth of all.", kind=int)
    flags.add("plot", "The .png, .pdf or .svg file of those rounds.", "questions.png")
    flags.add("class_descriptions", "A table with the columns class and description, as for fit.")


def _add_settings(flags: Flags) -> None:
    """Adds a flag for each field of `simulation.simulator.LabelSettings`, with the same default."""
    flags.add(
        "noise_rate",
        "The chance that a label is swapped for another class, that an answer or a reaction is "
        "flipped, or that the candidates miss the true class. A rule rules out further classes up "
        "to this share of mistakes.",
        0.0,
        float,
    )
    flags.add(
        "coverage",
        "The share of the rows that get a label. Default: 1, and 0.15 for each rule.",
        kind=float,
    )
    flags.add(
        "per_row",
        "How many labels or questions a row gets, or candidates beside its class.",
        1,
        int,
    )
    flags.add(
        "transition",
        "uniform, or for biased labels random or a FILE.csv whose row i holds P(label | class i).",
        "uniform",
    )
    flags.add_list(
        "annotators",
        "Each annotator's share of flipped answers, as 0.05,0.1,0.5. Default: one, at noise_rate.",
    )
    flags.add("accept_rate", "The share of right suggestions that get a reaction.", 1.0, float)
    flags.add("reject_rate", "The share of wrong suggestions that get a reaction.", 1.0, float)
    flags.add("num_rules", "How many rules there are.", 10, int)
    flags.add("seed", "Decides the labels.", 0, int)


def run_flags() -> Flags:
    flags = Flags(
        "cll-jax run [flags]",
        "Draws complementary labels for a labelled data set, trains on those alone, and scores\n"
        "on the true test labels. A flag marked * takes a comma list, and the lists multiply into\n"
        "a sweep. In a checkout, `python -m experiments.run` is the same command.",
    )
    add_setting_flags(flags, OPTIONS, sweeps=True)
    flags.add(
        "out",
        "The folder for results and checkpoints. The same command resumes there, and reuses the "
        "runs that are finished. Default: runs/DATASET-HASH.",
    )
    flags.add(
        "on_epoch",
        "module:function, which is called after each epoch with the run's settings and the epoch's "
        "figures.",
    )
    add_execution_flags(flags)
    return flags


def report_flags() -> Flags:
    flags = Flags(
        "cll-jax report DIR [flags]",
        "Makes a table in Markdown, LaTeX and CSV, curves by epoch and a plot against the noise\n"
        "rate. It reads the results.json in DIR, or else all those below it. DIR may also name\n"
        "one such file.",
        positional=["dir"],
    )
    flags.add("out", "The folder to write to. Default: DIR.")
    flags.add(
        "all_rates", "Show every learning rate, not the one that validation picks.", False, bool
    )
    flags.add(
        "best_epoch", "Report the epoch that validation picks, not the last one.", False, bool
    )
    add_criterion_flag(flags)
    return flags


def check_flags() -> Flags:
    flags = Flags(
        "cll-jax check [flags]",
        "Says which theorems hold when labels are drawn from T = transition · noise and the\n"
        "learner assumes T̂, or where their conditions fail. The flags are those of `cll-jax run`,\n"
        "with one value each.",
    )
    flags.add("loss", "mae, cce, wmae, gce, sl, mse or module:function.", "mae")
    add_setting_flags(flags, CHECK_SETTINGS, sweeps=False)
    flags.add("seed", "Decides the matrix `random`, as it does in a run. Default: 0.")
    flags.add("num_classes", "K. Default: that of a matrix file, or else 10.", kind=int)
    return flags


def add_label_flags(flags: Flags, weights: bool = True) -> None:
    """Adds the flags that say where DATA's labels are. Each is an argument of `read_labels`."""
    flags.add(
        "not_column",
        'The column of classes that a row is not. A cell is empty, or holds a, a|b, ["a", "b"] or '
        '{"choices": ["a", "b"]}.',
    )
    flags.add("known_column", "The column of true classes, which is empty where none is known.")
    flags.add(
        "trust_known", "Take the known classes as certain; else some may be wrong.", kind=bool
    )
    flags.add("candidates_column", "The column of classes of which one is right, as a|b.")
    flags.add_list(
        "rule_columns",
        "A column for each rule, as r1,r2. A cell holds the classes that the rule rules out, as "
        "a|b, and is empty where it abstains.",
    )
    flags.add_list(
        "answers",
        "Sheets of answers, as a.csv,b.csv or by repeating the flag. Each has the columns id, "
        "class (or label) and answer, as `ask` writes them, and may have annotator. An answer is "
        "yes, no, the right class, or other for none of them.",
        files=True,
    )
    flags.add_list(
        "suggestions",
        "Logs with the columns of a sheet, where class is what a model suggested. An empty answer "
        "means that nobody reacted.",
        files=True,
    )
    flags.add(
        "id_column",
        "The column that the sheets' ids refer to. Default: id, or else the rows' numbers.",
    )
    flags.add(
        "class_map", "A table with the columns from and to, which renames and merges classes."
    )
    flags.add("group_column", "The column that is equal for rows that belong together.")
    if weights:
        flags.add("weight_column", "The column of the rows' weights; 0 leaves a row out.")


def add_class_flags(flags: Flags) -> None:
    """Adds the flags that say which classes there are."""
    flags.add_list(
        "classes",
        "All the classes in order, as a,b,c; any name but other is then refused. Default: those "
        "that are described, or else those that the labels name.",
    )
    flags.add(
        "class_descriptions",
        "A table with the columns class and description, which gives a first guess for texts and "
        "pictures. Default: the classes' names.",
    )


def add_input_flags(flags: Flags) -> None:
    """Adds the flags that say how DATA's columns become inputs."""
    flags.add_list("ignore", "Columns to leave out, as a,b.")
    flags.add_list("categories", "Columns to read as categories, whatever they look like.")
    flags.add_list("numbers", "Columns to read as numbers, with no codes such as -999.")
    flags.add_list("image_column", "Columns of pictures' file names, relative to DATA, as a,b.")
    flags.add_list("text_column", "Columns of free text, as a,b.")
    flags.add_list(
        "encoder",
        "A Hugging Face model, its folder, or tfidf; one for pictures and one for text, as a,b. "
        "Default: facebook/dinov2-small,sentence-transformers/all-MiniLM-L6-v2.",
        files=True,
    )


def add_model_flags(flags: Flags) -> None:
    """Adds the flags that complete a model file, which holds no code and no encoder."""
    flags.add("model", "module:Class, if the model was fitted with a network of your own.")
    flags.add("method", "module:attribute, if it was fitted with your own Method, with a decode.")
    flags.add_list("encoder", "The folders of the model's encoders, if they moved.", files=True)


def add_report_flag(flags: Flags) -> None:
    """Adds the flag for the report as a page."""
    flags.add(
        "report",
        "An .html file for the full report, with the label counts, the estimated matrix and the "
        "labels that are most likely to be wrong.",
    )


def add_questioner_flags(flags: Flags) -> None:
    """Adds the flags for the classes, the earlier labels, the inputs, and an earlier model."""
    add_class_flags(flags)
    flags.add_list("focus", "Spend the questions, or the audits, on these classes, as a,b.")
    flags.add_list(
        "show", "Columns for whoever answers to see, as a,b. Default: the texts and pictures."
    )
    flags.add(
        "model_file",
        "A model from `fit`. An audit asks about its predictions, and informative questions start "
        "from them. It gives the classes and the columns too.",
    )
    flags.add("model", "module:Class, if that model was fitted with a network of your own.")
    flags.add("method", "module:attribute, if it was fitted with your own Method, with a decode.")
    flags.add("seed", "Decides whatever is random about the rows and the classes.", 0, int)
    add_label_flags(flags)
    add_input_flags(flags)
    add_reading_flags(flags)


def add_reading_flags(flags: Flags) -> None:
    """Adds the flags that say how to read DATA. `shared.own_data.open_table` acts on them."""
    flags.add("sheet", "The sheet of a workbook; else the first with the columns.")
    flags.add("encoding", "The encoding of a text file, such as cp1250; else detected.")
    flags.add("decimal", "The decimal mark, . or , where the file leaves it open (1,234).")
    flags.add("date_order", "dmy or mdy, where the file leaves it open (01/02/2024).")


def add_criterion_flag(flags: Flags) -> None:
    """Adds the flag that `shared.sweeps.criterion` reads."""
    flags.add(
        "choose_by",
        f"The validation figure that picks each learning rate: {', '.join(CRITERIA)}. "
        "Default: the protocol's.",
    )


def add_execution_flags(flags: Flags) -> None:
    """Adds the flags that say where a sweep runs. `shared.runtime.running` acts on them."""
    flags.add("data_dir", "A folder to search before any download; also CLL_JAX_DATA.")
    flags.add("checkpoint_seconds", "The least time between checkpoints.", 30.0, float)
    flags.add(
        "evaluate_every",
        "Score every so many epochs, and all of the last tenth. This coarsens only the history and "
        "the best validation epoch.",
        1,
        int,
    )
    flags.add(
        "memory_gb",
        "The memory to plan for on each device. Default: 80% of what JAX holds of an accelerator's "
        "memory, or half of the host's.",
        kind=float,
    )
    flags.add(
        "split_batch",
        "Split each batch over the devices, or never with --nosplit_batch. Default: for a lone "
        "convolutional run.",
        kind=bool,
    )
    flags.add("coordinator", "HOST:PORT of process 0; found by itself under Slurm and Open MPI.")
    flags.add("num_processes", "How many processes take part.", kind=int)
    flags.add("process_id", "This process's number, from 0.", kind=int)
    flags.add("peer_timeout", "Seconds to wait for a process before giving up.", 120, int)


def add_setting_flags(flags: Flags, names: Iterable[str], *, sweeps: bool) -> None:
    """Adds a flag for each setting. With `sweeps`, those that can be swept take lists."""
    for name in names:
        option = OPTIONS[name]
        text = option.help
        if option.default is not None:
            text += f" Default: {option.default}."
        if sweeps and option.sweeps:
            flags.add_list(name, f"* {text}", files=True)
        elif name in _LIST_VALUED:
            flags.add_list(name, text)
        else:
            flags.add(name, text)


def flags_of(command: str) -> Flags:
    """The flags of one of the commands, by its name."""
    return globals()[f"{command}_flags"]()
