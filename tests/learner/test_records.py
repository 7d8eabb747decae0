from repertory.runs.folder import RunFolder
from repertory.runs.listing import read_lines
from repertory.v1.experience_pb2 import Episodes, Report
from repertory_learner.reporting.records import Records
from tests.builders import plan_for


def test_later_episodes_are_thinned_to_fifty_thousand_for_each_doubling(tmp_path):
    records, plan = Records(folder := RunFolder(tmp_path)), plan_for("Toy")
    for before in (99_997, 399_997, 10**9 - 3):
        episodes = Episodes(returns=range(before, before + 12), lengths=[1] * 12)
        records.episodes([Report(episodes=episodes)], {"env_steps": 0, "episodes": before}, plan)
    records.close()
    assert [(line["return"], line.get("every")) for line in read_lines(folder.episodes)] == [
        *((number, None) for number in range(99_997, 100_000)),
        *((number, 2) for number in range(100_000, 100_009, 2)),
        (400_000, 8),
        (400_008, 8),
    ]
