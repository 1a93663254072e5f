import sys

from nnapi._cli import main

if __name__ == "__main__":
    sys.exit(main())
