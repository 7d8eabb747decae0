"""The row that needs a GPU. `make gpu` measures it, and this command does not."""

from benchmarks.rows import Result, Row

_RESULT = Result("not run: it needs a GPU, and `make gpu`")
ROWS = [Row("gpu", "Updates a second on a GPU, against eager", "3×", lambda trials: _RESULT)]
