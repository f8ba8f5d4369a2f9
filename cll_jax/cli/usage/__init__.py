"""Each command's flags, apart from its work.

`usage/NAME.py` has `flags()`, and `cli/NAME.py` has `main(values)`, which is imported only once
the flags are parsed. Nothing here imports JAX, pandas, scikit-learn or matplotlib, so that `--help`
and a mistyped flag are answered at once. The manual's command reference is made from these modules.
"""
