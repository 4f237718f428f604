"""A real llama-server on loopback, with a SmolLM2 model converted to GGUF."""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from urllib.request import ProxyHandler, build_opener

import gguf
import torch
from safetensors.torch import load_file

from whenwhy.backend.engines.download import fetch_model

EXECUTABLE = shutil.which(os.environ.get("LLAMA_SERVER", "llama-server"))


def write_gguf(model, path, *, as_float32=False):
    """Write the bfloat16 weights of `model` to `path`. Without AVX, inference is faster with `as_float32`."""
    directory = fetch_model(model, lambda *_: None, lambda _: None)
    config, tokenizer, tokenizer_config = (
        json.loads((directory / f"{name}.json").read_bytes()) for name in ("config", "tokenizer", "tokenizer_config")
    )
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    tokens, special = (
        sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get),
        {token["content"] for token in tokenizer["added_tokens"]},
    )
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(tokenizer_config["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weights in load_file(directory / "model.safetensors").items():
        if count := heads.get(name.split(".")[-2]):  # llama.cpp rotates neighbouring dimensions, and not halves
            weights = weights.unflatten(0, (count, 2, -1)).transpose(1, 2).flatten(0, 2)
        gguf_name = names.get_name(name, try_suffixes=(".weight",))
        if as_float32 or weights.dim() == 1:
            writer.add_tensor(gguf_name, weights.float().numpy())
        else:
            writer.add_tensor(
                gguf_name,
                weights.bfloat16().contiguous().view(torch.uint8).numpy(),
                raw_dtype=gguf.GGMLQuantizationType.BF16,
            )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


@contextmanager
def run_llama_server(weights, *arguments):
    """Serve `weights`, and yield the base URL and the process once the server is healthy."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [EXECUTABLE, "-m", weights, "--alias", "smol", "--host", "127.0.0.1", "--port", str(port), *arguments]
    with weights.with_suffix(".log").open("wb") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            while True:
                assert process.poll() is None, weights.with_suffix(".log").read_text()
                with suppress(OSError), build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/health"):
                    break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1", process
        finally:
            process.kill()
