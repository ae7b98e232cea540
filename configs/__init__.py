"""One ml-collections file an experiment."""
