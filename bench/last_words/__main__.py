import argparse
from pathlib import Path

from bench.last_words import doubt, reading, sample

parser = argparse.ArgumentParser(prog="python -m bench.last_words")
parser.add_argument("folder", type=Path, help="holds the sample, and PART.labels for each part")
parser.add_argument("--draw", nargs="+", type=Path, metavar="REPOSITORY", help="draw the sample")
parser.add_argument("--part", choices=sample.PARTS, default=sample.PARTS[0])
options = parser.parse_args()
if options.draw:
    sample.draw(options.folder, options.draw)
else:
    turns, labels = sample.read(options.folder, options.part), f"{options.part}.labels"
    if (options.folder / labels).exists():
        print(*reading.report(turns, options.folder / labels), sep="\n")
    print(*doubt.report(turns), sep="\n")
