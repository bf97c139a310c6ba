"""The experiments of both papers, on any model and any folder of datasets."""
