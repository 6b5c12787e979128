"""Speed and accuracy measurements. the manual has the commands and the results."""
