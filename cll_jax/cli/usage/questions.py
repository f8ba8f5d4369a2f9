"""The flags that `ask` and `label` share. `shared.questions` acts on them."""

from cll_jax.cli.shared.flags import Flags
from cll_jax.cli.usage.groups import add_reading_flags
from cll_jax.cli.usage.own_data import add_class_flags, add_input_flags, add_label_flags


def add_questioner_flags(flags: Flags) -> None:
    """Adds the flags for the classes, the earlier labels, the inputs, and an earlier model."""
    add_class_flags(flags)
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
