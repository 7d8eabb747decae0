"""When a run gives up waiting for its last scores."""

from repertory_learner.evaluation.roll_call import RollCall


def test_late_answers_cost_no_score_and_a_long_absence_ends_the_wait(caplog):
    answers = iter([*[False] * 11, True, *[False] * 12])
    roll_call = RollCall(lambda: next(answers), seconds=0)
    assert [roll_call.is_deserted() for _ in range(25)] == [False] * 23 + [True] * 2
    assert caplog.text.count("No actor is left") == 1
