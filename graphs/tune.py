"""Find the examples and rules that make a model right more often."""

from langchain_adareason import create_tuning_graph
from langchain_adareason.models.names import default_model_name
from langchain_adareason.runs.graphs.folder import served_folder

graph = create_tuning_graph(default_model_name(), folder=served_folder())
