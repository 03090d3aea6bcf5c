"""From raw data to a model, a report and predictions: all that the command line does, as library calls.

reading/      files, pipes, frames and records → batches of Arrow columns
values/       cells → canonical values
encoding/     canonical values → X and y, by what the training rows show
search/       the penalty, curves and pairs, chosen within the training rows
fitting       X and y → a `Model`, for `training` (files and frames) and `classifier` (scikit-learn)
sampling, split, cutoff, summary: the rows' weights and splits, and what `training` chooses or tests with them
evaluation, predictions, explanation, weights, sql/, model_file: what is done with a model
"""
