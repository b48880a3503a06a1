"""Running on Hugging Face: bundles to upload, and the Inference Endpoint's handler."""
