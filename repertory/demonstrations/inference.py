from repertory.logs.inference import inferred_spaces as inferred_spaces
