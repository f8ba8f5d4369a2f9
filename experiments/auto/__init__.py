"""The default learner against the papers and the baselines."""
