"""Time the suites that are named, or all of them, and print the ratios."""

import argparse
import pkgutil
from importlib import import_module

from benchmarks import suites


def line(row):
    peer = ratio = target = ""
    if row.ratio is not None:
        peer, ratio = f"{row.peer:.3g} ({row.peer_name})", f"{row.ratio:.2f}"
        if row.target is not None:
            target = f"{row.target:g}" + ("" if row.ratio >= row.target else " (missed)")
    return f"| {row.case} | {row.unit} | {row.credo:.3g} | {peer} | {ratio} | {target} |"


if __name__ == "__main__":
    names = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of: {', '.join(names)}")
    chosen = parser.parse_args().suites or names
    if unknown := set(chosen) - set(names):
        parser.error(f"there is no suite {', '.join(unknown)}")
    for name in chosen:
        print(f"\n## {name}\n\n| case | unit | Credo | peer | ratio | target |\n{'|---' * 6}|")
        for row in import_module(f"benchmarks.suites.{name}").run():
            print(line(row), flush=True)
