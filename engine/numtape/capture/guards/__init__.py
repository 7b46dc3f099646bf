"""What a trace reads from outside its arguments, and what it changes there."""
