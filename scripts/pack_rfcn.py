"""Turn a run with a frozen backbone into the pretrained detector's file: python scripts/pack_rfcn.py RUN."""

import argparse
from pathlib import Path

from gridsight.artifacts.locate import locate
from gridsight.artifacts.slim_file import RFCN_FILE
from gridsight.artifacts.weights import load_graph, save_slim_model

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    save_slim_model(load_graph(locate(parser.parse_args().run)), RFCN_FILE)
    print(f"Wrote {RFCN_FILE}: {RFCN_FILE.stat().st_size / 1e6:.1f} MB")
