"""Read users' data files.

A reader in `formats` returns a RawTable with everything that the format declares. The rules in
`infer` determine the rest, and `loading` applies both to build a Dataset.
"""
