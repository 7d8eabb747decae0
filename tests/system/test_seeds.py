import itertools

from repertory.system.seeds import HELD_OUT_LIMIT, final_seeds, selection_seeds, training_seeds


def test_no_two_copies_share_a_seed_across_leases_epochs_and_neighbouring_runs():
    seeds = [
        seed
        for run_seed, epoch, lease in itertools.product(range(5), (1, 2, 3), (1, 2, 3))
        for seed in training_seeds(run_seed, epoch, lease, range(256))
    ]
    assert len(set(seeds)) == len(seeds)
    assert all(type(seed) is int and 2**30 <= seed < 2**31 for seed in seeds)


def test_selection_and_the_final_score_each_have_seeds_of_their_own():
    seeds = [
        seed
        for run_seed in range(100)
        for seed in (*selection_seeds(run_seed, 100), *final_seeds(run_seed, 100))
    ]
    assert len(set(seeds)) == len(seeds)
    assert all(HELD_OUT_LIMIT <= seed < 2**30 for seed in seeds)
