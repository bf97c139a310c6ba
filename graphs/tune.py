"""Find the examples and rules that make a model right more often."""

from langchain_adareason import create_tuning_graph
from langchain_adareason.graph.folder import served_folder
from langchain_adareason.models.names import default_model_name

graph = create_tuning_graph(default_model_name(), folder=served_folder())
