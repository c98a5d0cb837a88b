import sys

from calibviz.cli import main

sys.exit(main())
