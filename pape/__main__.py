import sys

from pape.cli import main

sys.exit(main())
