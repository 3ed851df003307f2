"""`python -m photopeak`."""

from photopeak.cli import main

main()
