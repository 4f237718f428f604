"""`python -m whenwhy`."""

from whenwhy.backend.cli import main

main()
