from hypothesis import given
from hypothesis import strategies as st

from repertory.v1.run_pb2 import Lease
from repertory_replay.slots import Slots


def leases(slots, actor):
    return [Lease(slot=index, id=slots[index].lease) for index in slots.leased_to(actor)]


@given(st.integers(1, 12), st.lists(st.sampled_from("abcdef"), min_size=1, max_size=20))
def test_slots_end_up_evenly_leased_and_no_lease_repeats(count, comings_and_goings):
    slots, present, holders = Slots(count, epoch=1), set(), {}
    for actor in comings_and_goings:
        present ^= {actor}
        if actor not in present:
            slots.release(actor)
        slots.balance(sorted(present))
        while any([slots.confirm(a, leases(slots, a)) for a in sorted(present)]):  # noqa: C419
            slots.balance(sorted(present))
        if present:
            shares = [len(slots.leased_to(a)) for a in present]
            assert sum(shares) == count
            assert max(shares) - min(shares) <= 1
        for a in present:
            assert all(holders.setdefault((e.slot, e.id), a) == a for e in leases(slots, a))


def test_recalled_slot_is_passed_on_only_once_it_is_given_back():
    slots = Slots(2, epoch=1)
    slots.balance(["a"])
    both = leases(slots, "a")
    slots.balance(["a", "b"])
    assert not slots.confirm("a", both)
    assert (slots.leased_to("a"), slots.leased_to("b")) == ([0], [])
    assert slots.confirm("a", both[:1])
    slots.balance(["a", "b"])
    assert slots.leased_to("b") == [1]


def test_returning_actor_keeps_only_the_leases_that_nobody_took():
    slots = Slots(1, epoch=1)
    slots.balance(["a"])
    held = leases(slots, "a")
    slots.release("a")
    slots.restore("a", held)
    assert leases(slots, "a") == held
    slots.release("a")
    slots.balance(["b"])
    slots.release("b")
    slots.restore("a", held)
    assert leases(slots, "a") == []
