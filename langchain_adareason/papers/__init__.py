"""The two papers, each as a preset of the graph."""
