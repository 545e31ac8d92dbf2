"""What is fitted on validation data: probabilities, and the weights of a score's terms."""
