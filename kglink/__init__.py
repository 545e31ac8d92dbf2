"""Link prediction in typed knowledge graphs, on any number of processes."""
