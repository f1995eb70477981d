"""Which of two models is better on the same rows. docs/methods.md has the equations."""
