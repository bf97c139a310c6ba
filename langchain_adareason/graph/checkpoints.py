"""The checkpointer of a run that a function such as `optimize_prompt` drives."""

from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.sqlite import SqliteSaver

from langchain_adareason.runs.journal import naming_damage


class LatestOnly(SqliteSaver):
    """Keeps what resuming needs. Nothing forks such a run, and its journal has the history."""

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        with naming_damage("file of checkpoints"):
            return super().get_tuple(config)

    def put(self, config: RunnableConfig, *args: Any, **kwargs: Any) -> RunnableConfig:
        saved = super().put(config, *args, **kwargs)
        place = (saved["configurable"]["thread_id"], saved["configurable"]["checkpoint_id"])
        with self.cursor() as cursor:
            cursor.execute("DELETE FROM checkpoints WHERE thread_id = ? AND checkpoint_id < ?", place)
            cursor.execute("DELETE FROM writes WHERE thread_id = ? AND checkpoint_id < ?", place)
        return saved
