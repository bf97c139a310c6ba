"""An agent with the AdaReasoner middleware."""

from langchain_adareason.graph.folder import served_folder
from langchain_adareason.models.names import default_model_name
from langchain_adareason.studio.agent import create_studio_agent

graph = create_studio_agent(default_model_name(), folder=served_folder())
