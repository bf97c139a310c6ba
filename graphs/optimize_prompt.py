"""Optimise a prompt with adv-CoT."""

from langchain_adareason import create_adv_cot_graph
from langchain_adareason.graph.folder import served_folder
from langchain_adareason.models.names import default_model_name

graph = create_adv_cot_graph(default_model_name(), folder=served_folder())
