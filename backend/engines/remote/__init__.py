"""Models behind an OpenAI-compatible API, including a vLLM server that WhenWhy starts."""
