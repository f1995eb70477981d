"""What `experiment=quick` costs, against the plain loop. It takes about 25 minutes."""

import sys
import tempfile
from pathlib import Path

from measuring import BENCH, Cost, measure

PUBLISHED = "methods=[test_set,reverse_testing,cot,atc,doc,cbpe,importance_weighting,pape]"


def run(label: str, folder: Path, cache: str, *overrides: str) -> Cost:
    cost = measure(*BENCH, f"cache_dir={cache}", *overrides, folder=folder)
    print(f"{label:<48}{cost}", flush=True)
    return cost


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run("Numba's compilation, in a small run", folder, "a", "models=[lightgbm]", "chunks.step=70000")
        one = run("Eight published methods, one worker", folder, "b", PUBLISHED, "n_jobs=1")
        bare = ["n_jobs=1", "confidence=null", "diagnostics=false"]
        without = run("The same, without intervals and diagnostics", folder, "c", PUBLISHED, *bare)
        all_one = run("quick as it comes, one worker", folder, "d", "n_jobs=1")
        all_two = run("quick as it comes, two workers", folder, "e", "n_jobs=2")
        run("The same again, from the cache", folder, "e", "n_jobs=2")
        run("With one more, cheap method", folder, "e", PUBLISHED.replace("]", ",doubly_robust,cott]"))
    plain = measure(sys.executable, "-W", "ignore", Path(__file__).with_name("plain_loop.py"))
    print(f"{'Plain loop':<48}{plain}\n")
    print(f"Plain loop over the eight methods, CPU:   {plain.cpu / one.cpu:.1f} times")
    print(f"Plain loop over quick as it comes, CPU:   {plain.cpu / all_two.cpu:.1f} times")
    print(f"One worker over two, wall:                {all_one.wall / all_two.wall:.2f} times")
    print(f"Intervals and diagnostics add:            {one.cpu / without.cpu - 1:.0%}")


if __name__ == "__main__":
    main()
