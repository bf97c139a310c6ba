"""Answer a question with verification."""

from langchain_adareason.adv_cot.answer_graph import create_answer_graph
from langchain_adareason.models.names import default_model_name

graph = create_answer_graph(default_model_name())
