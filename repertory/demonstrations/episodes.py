from repertory.logs.episodes import Episode as Episode, checked as checked
