"""What the columns of a table are for, where the config does not say it all."""
