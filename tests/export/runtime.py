"""Plays exported files as another program would: `runtime.py GIVEN.npz RESULT.npz`.

Each given array is named FILE|INPUT, and is [steps, episodes, ...]. FILE|acts says where to act.
"""

import sys

import numpy as np
import onnxruntime


def play(file, given):
    session = onnxruntime.InferenceSession(file)
    acts, names = given.pop("acts"), [output.name for output in session.get_outputs()]
    inputs = {declared.name: declared for declared in session.get_inputs()}
    state = inputs.pop("state", None)
    states = state and np.zeros((acts.shape[1], *state.shape[1:]), np.float32)
    assert set(inputs) == set(given), (list(inputs), list(given))
    results = {name: [] for name in names if name != "next_state"}
    for step, who in enumerate(acts):
        # The first episode goes by itself, so that batches of several sizes are tried.
        for batch in np.split(np.flatnonzero(who), [1]):
            if not len(batch):
                continue
            feed = {name: array[step, batch] for name, array in given.items()}
            feed |= {"state": states[batch]} if state else {}
            outputs = dict(zip(names, session.run(None, feed), strict=True))
            if state:
                states[batch] = outputs["next_state"]
            for name, actions in results.items():
                actions.append(outputs[name])
    return {f"{file}|{name}": np.concatenate(actions) for name, actions in results.items()}


if __name__ == "__main__":
    by_file, results = {}, {}
    for key, array in np.load(sys.argv[1]).items():
        file, name = key.split("|")
        by_file.setdefault(file, {})[name] = array
    for file, given in by_file.items():
        results |= play(file, given)
    assert not {"torch", "repertory", "gymnasium"} & set(sys.modules)
    np.savez(sys.argv[2], **results)
