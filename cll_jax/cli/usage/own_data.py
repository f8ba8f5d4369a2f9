"""Groups of flags that `fit`, `predict` and `evaluate` share. `shared.own_data` acts on them."""

from cll_jax.cli.shared.flags import Flags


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
        "yes, no or the right class.",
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
    flags.add("group_column", "The column that is equal for rows that belong together.")
    if weights:
        flags.add("weight_column", "The column of the rows' weights; 0 leaves a row out.")


def add_class_flags(flags: Flags) -> None:
    """Adds the flags that say which classes there are."""
    flags.add_list(
        "classes",
        "All the classes in order, as a,b,c; any other name is then refused. Default: those that "
        "are described, or else those that the labels name.",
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
