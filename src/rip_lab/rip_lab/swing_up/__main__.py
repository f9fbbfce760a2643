"""Learns the swing-up for all rigs from nothing, and writes its weights."""

import argparse
import json
import random
from pathlib import Path

from rip_lab.twin.threads import use_one_thread

_LONG_EPISODE_S = 4.0  # shows a swing that has stalled
_CASES = 6000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, metavar="FILE")
    parser.add_argument("--iterations", type=int, default=300, help="in each of four stages")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    use_one_thread()

    import numpy as np
    from tqdm import tqdm

    from rip_common.files import write_atomically
    from rip_common.swing_scales import Regime
    from rip_lab.swing_up.cases import any_rig_case, stacked
    from rip_lab.swing_up.search import Search, initial_vector

    rng, generator = random.Random(arguments.seed), np.random.default_rng(arguments.seed)
    first = Search(arguments.iterations)
    harder = first._replace(
        perturbation=0.03, learning_rate=0.025, episode_s=_LONG_EPISODE_S, hard_share=0.3
    )
    # Each goes on from the last: from nothing, a soft servo seldom catches the pole, and so would
    # have little to learn from.
    stages: list[tuple[Regime, Search]] = [
        ("stiff", first),
        ("stiff", harder._replace(learning_rate=0.012)),
        ("springy", harder),
        ("soft", harder._replace(learning_rate=first.learning_rate)),
    ]
    vector, weights = initial_vector(generator), {}
    for regime, search in stages:
        cases = stacked([any_rig_case(rng, regime) for _ in range(_CASES)])
        steps = search.steps(vector, cases, generator)
        *_, vector = tqdm(steps, regime, total=search.iterations, disable=None)
        weights[regime] = [round(float(each), 5) for each in vector]
    rollouts = sum(search.rollouts for _, search in stages)
    text = json.dumps(
        {"version": 2, "seed": arguments.seed, "rollouts": rollouts, "weights": weights}
    )
    write_atomically(arguments.out, f"{text}\n".encode())


if __name__ == "__main__":
    main()
