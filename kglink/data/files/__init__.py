"""Which files a source names: paths, globs, folders, archives and data sets on the Hub."""
