"""The product for people with their own data: the estimator, its file and its report."""
