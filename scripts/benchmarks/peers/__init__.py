"""kglink's peers on WN18RR, each in a process of its own: `python -m benchmarks.peers.NAME SETTINGS_AS_JSON`.

They come with the `bench` extra. Only training or ranking is timed, not loading, saving or start-up.
"""
