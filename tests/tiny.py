"""Small models with random weights, for architectures that have no small real one."""

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

CORPUS = [
    "Rain fell all night. The owls hunt by the river, and three green boats sail home.",
    "User: Name a river.\nAssistant: The Nile is a river in the north.",
    "def add(a, b):\n    return a + b",
]
CONTEXT = 640
COMMON = {
    "hidden_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": CONTEXT,
    "initializer_range": 0.12,
}
GATED = {**COMMON, "intermediate_size": 96, "num_key_value_heads": 2}
ARCHITECTURES = {
    "llama": GATED,
    "mistral": {**GATED, "sliding_window": 24},
    "qwen2": GATED,
    "qwen3": {**GATED, "head_dim": 64},
    "smollm3": {**GATED, "no_rope_layer_interval": 2},
    "phi": {**COMMON, "num_attention_heads": 2, "intermediate_size": 96},
    "phi3": GATED,
    "olmo2": GATED,
    "gemma": {**GATED, "head_dim": 16},
    "gemma2": {
        **GATED,
        "head_dim": 16,
        "sliding_window": 24,
        "final_logit_softcapping": 3.0,
        "attn_logit_softcapping": 1.0,
    },
    "gemma3_text": {**GATED, "head_dim": 32, "sliding_window": 24},
    "cohere": {**GATED, "logit_scale": 0.5},
    "granite": {**GATED, "logits_scaling": 4.0},
    "gpt2": COMMON,
    "gpt_neox": {**COMMON, "intermediate_size": 96},
    "opt": {**COMMON, "ffn_dim": 96, "word_embed_proj_dim": 32, "init_std": 0.2},
    "bloom": {"hidden_size": 64, "n_layer": 2, "n_head": 4, "initializer_range": 0.2},
    "mamba": {"hidden_size": 32, "num_hidden_layers": 2},
    "rwkv": {"hidden_size": 32, "num_hidden_layers": 2},
}


def sentencepiece_style():
    """As LLaMA's: it adds a start token and a space, and spells unknown characters as bytes."""
    trained = Tokenizer(models.BPE())
    trained.pre_tokenizer = pre_tokenizers.Metaspace()
    trained.train_from_iterator(CORPUS, trainers.BpeTrainer(vocab_size=120, show_progress=False))
    learnt = [piece for piece in sorted(trained.get_vocab()) if "\n" not in piece]
    pieces = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *learnt]
    merges = [
        (piece[:cut], piece[cut:])
        for piece in sorted(learnt, key=len)
        for cut in range(1, len(piece))
        if piece[:cut] in learnt and piece[cut:] in learnt
    ]
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, unk_token="<unk>", byte_fallback=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1, 0)])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>", unk_token="<unk>"
    )


def save(folder, architecture, chat_template=None, dtype=torch.float32, **changes):
    """Gives the module in float32, with the values that were saved in `dtype`."""
    tokenizer = sentencepiece_style()
    tokenizer.chat_template = chat_template
    tokenizer.save_pretrained(folder)
    # Some architectures bring a tokenizer class of their own, which adds tokens.
    module = build(architecture, **{"vocab_size": len(tokenizer) + 5, **changes})
    save_weights(module, folder, dtype)
    return module


def save_weights(module, folder, dtype):
    for weight in module.parameters():
        weight.data = weight.data.to(dtype)
    module.save_pretrained(folder)
    for weight in module.parameters():
        weight.data = weight.data.float()


def build(architecture, **changes):
    settings = {**ARCHITECTURES.get(architecture, GATED), **changes}
    config = transformers.AutoConfig.for_model(
        architecture, bos_token_id=1, eos_token_id=2, pad_token_id=None, **settings
    )
    torch.manual_seed(0)
    module = transformers.AutoModelForCausalLM.from_config(config)
    with torch.no_grad():
        for parameter in module.parameters():
            if parameter.dim() == 1:  # biases and norms start as 0 and 1, which would hide faults
                parameter += 0.1 * torch.randn_like(parameter)
    return module


# ChatML's layout, with the tokens that the small tokenizer has. As in Qwen 3's template, only the
# last turn keeps its thinking.
TOOL_TEMPLATE = """
{%- if tools %}<s>system
{{ tools | tojson }}</s>
{% endif %}
{%- for message in messages %}<s>{{ message.role }}
{% if message.role == 'assistant' %}{% generation %}
{{- message.content if loop.last else message.content.split('</think>')[-1] }}
{%- for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}</s>{% endgeneration %}
{%- else %}{{ message.content }}</s>{% endif %}{{ '\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}<s>assistant
{% endif %}"""
