"""Several datasets as one: the dataset, the joining of classes, and the checks that the parts suit one model."""
