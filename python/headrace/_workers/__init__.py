"""Runs the user's Python in other processes. The other half is operators/workers."""
