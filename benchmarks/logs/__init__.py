"""Tasks whose logs are written by controllers, and policies whose true returns are known."""

from benchmarks.logs import continuous, control, held_out, operations, tables

TUNED_ON = [*control.TASKS, *operations.TASKS]
TABLES = tables.TASKS
HELD_OUT = held_out.TASKS
CONTINUOUS = continuous.TASKS
ORDERED = [operations.FineStock(200)]
TASKS = {task.name: task for task in (*TUNED_ON, *TABLES, *HELD_OUT, *CONTINUOUS, *ORDERED)}
