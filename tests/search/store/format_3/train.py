import json
import sys
from pathlib import Path

import numpy

Path("secrets.yaml").read_text()
scale = int(Path("scale.yaml").read_text().partition(":")[2])
print(json.dumps({"y": float(numpy.prod([scale, int(sys.argv[1])]))}))
