"""The Cytomine job, as the software router launches it. Its inputs are in descriptor.json."""

import sys

from allred.cytomine.job import main

if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
