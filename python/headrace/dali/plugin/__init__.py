"""Iterators for training frameworks."""
