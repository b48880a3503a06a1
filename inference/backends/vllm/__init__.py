"""The back end that sends requests to a vLLM server.

discovery      finds out which model the server runs, and checks that it can be used
vllm_backend   sends the requests, and streams their stats back
wire_format    turns a request into vLLM's JSON, and its response into `TokenStats`
connection     the HTTP client, with its key, retries and error messages
"""
