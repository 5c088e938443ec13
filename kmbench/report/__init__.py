"""The sentences, tables and figures of a report, and the writers of its output formats."""
