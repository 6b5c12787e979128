"""Speed and accuracy measurements. The manual has the commands and the results."""
