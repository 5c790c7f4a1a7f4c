"""Loaders among ranks: launchers' variables, and real process groups on loopback."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support import pipeline_of

import headrace as hr
from headrace import fn
from headrace.torch import Loader


def numbers(**options):
    return hr.pipeline(lambda: fn.readers.range(count=41, random_shuffle=True), batch_size=4)(
        **options
    )


def ids(loader):
    return [sample for step in loader for sample in step.tolist()]


def test_the_variables_count_when_they_are_asked(monkeypatch):
    loader = Loader(numbers())
    assert len(loader) == 11
    steps = iter(loader)
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "3")
    assert len(loader) == 4
    loader.set_epoch(2)
    expected = Loader(numbers(shard=(1, 3)))
    expected.set_epoch(2)
    assert ids(steps) == ids(expected)
    assert len(ids(Loader(numbers(), shard=(0, 1)))) == 41


def test_asking_for_the_length_does_not_disturb_an_iteration(monkeypatch):
    loader = Loader(numbers())
    steps = iter(loader)
    first = next(steps).tolist()
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert len(loader) == 6
    assert sorted(first + ids(steps)) == list(range(41))


@pytest.mark.parametrize("rank", ["2", "one"])
def test_bad_variables_are_named(rank, monkeypatch):
    monkeypatch.setenv("RANK", rank)
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(hr.GraphError, match="RANK"):
        ids(Loader(numbers()))


@pytest.mark.parametrize(
    ("devices", "current", "given", "expected"),
    [(4, None, None, 2), (4, 0, None, 2), (4, 3, None, 3), (1, None, None, 0), (4, 3, 0, 0)],
)
def test_the_gpu_is_chosen_at_the_first_step(devices, current, given, expected, monkeypatch):
    loader = Loader(pipeline_of(lambda x: x), gpu_index=given)
    monkeypatch.setenv("LOCAL_RANK", "2")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: devices)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: current is not None)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: current)
    assert ids(loader) == [0, 1, 2, 3] and loader.pipeline.options.gpu_index == expected


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    """What the two ranks of rank_program.py found, by subject."""
    store = tmp_path_factory.mktemp("ranks") / "store"
    command = [sys.executable, Path(__file__).with_name("rank_program.py"), store]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    ranks = [subprocess.Popen([*command, rank], env=environment) for rank in "01"]
    try:
        assert [rank.wait(timeout=300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    first, second = (json.loads(store.with_name(f"found{rank}.json").read_text()) for rank in "01")
    return {subject: [first.get(subject), found] for subject, found in second.items()}


def shares(seed):
    return [ids(Loader(numbers(seed=seed, shard=(rank, 2)))) for rank in range(2)]


def test_a_loader_made_before_the_group_is_shared_out(seen):
    assert seen["early length"] == [[11, 6], [11, 6]]
    assert seen["early"] == shares(12)


@pytest.mark.parametrize("subject", ["seeds", "explicit shard", "reader seeds", "debug"])
def test_ranks_with_other_seeds_take_the_order_of_rank_0(seen, subject):
    assert seen[subject] == shares(12)


def test_draws_still_follow_the_seed_of_each_rank(seen):
    alone = [pipeline_of(lambda x: fn.random.uniform(), 8, seed=r, shard=(r, 2)) for r in range(2)]
    assert seen["draws"] == [ids(Loader(pipeline)) for pipeline in alone]


def test_weighted_draws_are_shared_too(seen):
    first, second = seen["weighted"]
    assert len(set(first + second)) == 20


def test_a_loader_of_one_rank_is_not_taken_for_another(seen):
    assert seen["after an extra loader"] == shares(5)


def test_peeks_on_one_rank_do_not_put_it_an_epoch_ahead(seen):
    loaders = [Loader(numbers(seed=12, shard=(rank, 2))) for rank in range(2)]
    assert seen["after peeks"] == [ids(loader) + ids(loader) for loader in loaders]


def test_a_rank_on_its_own_does_not_hang(seen):
    assert seen["alone"][1] == shares(7)[1]
    assert "has not heard of this Loader" in seen["warning"][1]


def test_a_late_rank_0_takes_the_order_that_the_others_began(seen):
    assert seen["late"] == shares(21)


@pytest.mark.parametrize("saver", [0, 1])
def test_the_state_of_any_rank_resumes_all(seen, saver):
    rest = [share[8:] for share in shares(12)]
    assert seen[f"resumed from {saver}"] == rest
    alone = Loader(numbers(seed=12))
    alone.load_state_dict(seen["state"][saver])
    assert sorted(ids(alone)) == sorted(rest[0] + rest[1])


def test_a_state_from_before_orders_were_shared_resumes_at_its_place(seen):
    assert seen["resumed from its own order"] == [share[8:] for share in shares(12)]


def test_a_state_of_another_seed_is_still_refused(seen):
    assert all("the seed changed" in refusal for refusal in seen["refusal"])


def test_ranks_of_a_stream_reduce_together_in_every_step(seen):
    (steps, first), (other_steps, second) = seen["stream"]
    assert steps == other_steps and sorted(first + second) == list(range(10))
