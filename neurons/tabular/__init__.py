"""From raw data to a model, a report and predictions: all that the command line does, as library calls."""
