"""The product for researchers: from lists of settings to trained runs, tables and plots."""
