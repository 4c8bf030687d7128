"""Bounds on label files, far above real use, so that a wrong or hostile file is refused at once."""

MAX_DATASET_FILE_BYTES = 4 * 2**30
"""A COCO, CVAT or CSV file, or a list of images. COCO's own largest is 0.5 GB."""

MAX_SMALL_FILE_BYTES = 16 * 2**20
"""One image's labels, or a list of classes."""

MAX_YAML_BYTES = 2**20
MAX_YAML_ALIASES = 100
MAX_LINE_CHARACTERS = 2**20
MAX_NESTING = 64
"""Of folders, XML elements and YAML collections."""

MAX_ARCHIVE_FILES = 5_000_000
MAX_ARCHIVE_GROWTH = 100
"""Unpacked over packed size. Photos hardly shrink, and label files to about a tenth."""
