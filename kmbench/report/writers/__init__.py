"""One writer for each output format. Each escapes the text that it is given."""
