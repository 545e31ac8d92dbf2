"""From ranks to metrics."""
