"""To labelling tools and back: the table of frames, and a reader and a writer for each tool's format."""

from mmevent.labelling.exporting import Exported, export_labels
from mmevent.labelling.importing import Imported, import_labels

__all__ = ['Exported', 'Imported', 'export_labels', 'import_labels']
