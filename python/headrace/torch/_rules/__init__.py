"""For each transform that has a translation, a rule that gives its moves and the form after it."""
