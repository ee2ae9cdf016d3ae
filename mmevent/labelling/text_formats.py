"""MOT and YOLO: rows of numbers, with the names of the classes in a file beside them."""

from mmevent.labelling.mot import read_mot, write_mot
from mmevent.labelling.rows import NAME_FILES, class_names, rows_of
from mmevent.labelling.yolo import read_yolo, write_yolo

__all__ = ['NAME_FILES', 'class_names', 'read_mot', 'read_yolo', 'rows_of', 'write_mot', 'write_yolo']
