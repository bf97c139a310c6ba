"""Answer a question with verification."""

from langchain_adareason.graph.folder import served_folder
from langchain_adareason.models.names import default_model_name
from langchain_adareason.studio.answer import create_answer_graph

graph = create_answer_graph(default_model_name(), folder=served_folder())
