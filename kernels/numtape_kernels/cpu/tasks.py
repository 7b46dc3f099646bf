"""How many tasks a piece of work is cut into. That follows from the work alone, so threads cannot change a result."""

import math

#: The least work, in vector instructions, that is worth handing to another thread.
TASK_WORK = 30_000
#: What it takes to claim a task on a large machine. Only one thread at a time can do that.
CLAIM_WORK = 600
#: Four for each of the most threads that the pool can have, which evens out their loads.
_MOST_TASKS = 1024
#: Each task has partial sums of its own, which cost time and memory on any machine. For each byte of them it must do
#: this much work, and beyond the tasks that a small machine can use, that much.
_WORK_PER_BYTE, _SMALL_MACHINE, _MORE_WORK_PER_BYTE = 2, 32, 64
#: All of them together may take more memory than this only for a few tasks.
_PARTIAL_BYTES, _FEW_TASKS = 64 * 2**20, 8


def task_count(work: int, partial_bytes: int = 0) -> int:
    """A power of two. With threads enough, `n` tasks take `n * CLAIM_WORK + work / n`, which is least at the root."""
    count = min(work // TASK_WORK, math.isqrt(work // CLAIM_WORK), _MOST_TASKS)
    if partial_bytes:
        each = work // partial_bytes
        worth = max(min(each // _WORK_PER_BYTE, _SMALL_MACHINE), each // _MORE_WORK_PER_BYTE)
        count = min(count, worth, max(_PARTIAL_BYTES // partial_bytes, _FEW_TASKS))
    return 1 << max(count.bit_length() - 1, 0)
