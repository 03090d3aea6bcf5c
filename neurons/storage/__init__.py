"""What goes to disk: output files, temporary files and the model file."""
