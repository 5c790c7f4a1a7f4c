"""`python -m headrace` is the `headrace` command."""

from headrace._command import main

main()
