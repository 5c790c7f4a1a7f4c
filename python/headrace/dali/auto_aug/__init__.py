"""DALI's automatic augmentations, made of its operators and of conditionals."""
