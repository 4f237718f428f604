"""Real architectures with a few random weights. They need no network, so they also run on any GPU machine."""

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

_CAUSAL = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "initializer_range": 0.5,
    "max_position_embeddings": 4096,
}
ARCHITECTURES = {
    "llama": _CAUSAL,
    "qwen3": _CAUSAL | {"head_dim": 8},
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 4, "initializer_range": 0.5},
    "mistral": _CAUSAL | {"sliding_window": 8},
    "bloom": {"hidden_size": 32, "n_layer": 2, "n_head": 4, "initializer_range": 0.5},
    "t5": {"d_model": 32, "d_ff": 64, "d_kv": 8, "num_layers": 2, "num_heads": 4, "decoder_start_token_id": 0},
}


def build_model(architecture, directory):
    """Save a random model of `architecture` and a byte-level tokenizer in `directory`, and return both."""
    pieces = ["<pad>", "</s>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    backend_tokenizer = Tokenizer(models.BPE({piece: index for index, piece in enumerate(pieces)}, []))
    backend_tokenizer.pre_tokenizer, backend_tokenizer.decoder = (
        pre_tokenizers.ByteLevel(add_prefix_space=False),
        decoders.ByteLevel(),
    )
    if architecture == "t5":
        backend_tokenizer.post_processor = processors.TemplateProcessing(single="$A </s>", special_tokens=[("</s>", 1)])
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend_tokenizer, eos_token="</s>", pad_token="<pad>"
    )
    config = transformers.AutoConfig.for_model(
        architecture,
        vocab_size=len(pieces) + 6,
        pad_token_id=0,
        bos_token_id=1,
        eos_token_id=1,
        **ARCHITECTURES[architecture],
    )
    torch.manual_seed(0)
    model_class = transformers.AutoModelForSeq2SeqLM if architecture == "t5" else transformers.AutoModelForCausalLM
    model = model_class.from_config(config).eval()
    model.save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return model, tokenizer
