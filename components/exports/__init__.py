"""Results as files and pictures. Nothing here imports Gradio."""
