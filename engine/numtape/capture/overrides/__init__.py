"""What captured code calls in place of a library's function. Importing this defines their entries."""
