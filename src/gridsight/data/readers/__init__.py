"""A reader for each format.

Each has `find(survey)`, which returns the alternative sets of label files that it recognises, and
`read(files, builder)`, which makes a `Dataset` of one set without opening any image.
"""
