"""Optimise a prompt with adv-CoT."""

from langchain_adareason import create_adv_cot_graph
from langchain_adareason.models.names import default_model_name
from langchain_adareason.runs.graphs.folder import served_folder

graph = create_adv_cot_graph(default_model_name(), folder=served_folder())
