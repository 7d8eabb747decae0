from repertory.logs import files
from repertory.logs.files import joined as joined, with_masks as with_masks


def read_log(config, with_rewards):
    return files.read_log(config.demonstrations, config, with_rewards)
