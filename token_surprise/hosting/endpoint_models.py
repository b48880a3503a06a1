"""The models that an Inference Endpoint can run, with its transformers 4.51.3."""

import json

from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from inference.errors import InputError
from inference.hub.older_config import to_older_config
from inference.hub.source import Source

# The causal, masked and image-and-text models of transformers 4.51.3.
MODEL_TYPES = """
albert aria aria_text aya_vision bamba bart bert bert-generation big_bird bigbird_pegasus biogpt
blenderbot blenderbot-small blip blip-2 bloom camembert chameleon code_llama codegen cohere cohere2
convbert cpmant ctrl data2vec-text dbrx deberta deberta-v2 deepseek_v3 diffllama distilbert electra
emu3 ernie esm falcon falcon_mamba flaubert fnet funnel fuyu gemma gemma2 gemma3 gemma3_text git glm
glm4 got_ocr2 gpt-sw3 gpt2 gpt_bigcode gpt_neo gpt_neox gpt_neox_japanese gptj granite granitemoe
granitemoeshared helium ibert idefics idefics2 idefics3 instructblip jamba jetmoe kosmos-2 layoutlm
llama llama4 llama4_text llava llava_next llava_onevision longformer luke mamba mamba2 marian mbart
mega megatron-bert mistral mistral3 mixtral mllama mobilebert modernbert moshi mpnet mpt mra
musicgen musicgen_melody mvp nemotron nezha nystromformer olmo olmo2 olmoe open-llama openai-gpt opt
paligemma pegasus perceiver persimmon phi phi3 phi4_multimodal phimoe pix2struct pixtral plbart
prophetnet qdqbert qwen2 qwen2_5_vl qwen2_moe qwen2_vl qwen3 qwen3_moe recurrent_gemma reformer
rembert roberta roberta-prelayernorm roc_bert roformer rwkv shieldgemma2 smolvlm speech_to_text_2
squeezebert stablelm starcoder2 tapas transfo-xl trocr udop vipllava vision-encoder-decoder wav2vec2
whisper xglm xlm xlm-prophetnet xlm-roberta xlm-roberta-xl xlnet xmod yoso zamba zamba2
"""


def check_for_endpoint(name: str, source: Source) -> None:
    """Raise an `InputError` if an Endpoint, which has transformers 4.51.3, cannot run a model."""
    if source.gguf:
        raise InputError(
            f"An Endpoint's transformers 4.51.3 reads the tokenizer and the settings of "
            f"{source.gguf} wrongly; bundle a Space, or the model that the file was made from."
        )
    if source.has_remote_config:  # a model with its own code needs no support from 4.51.3
        return
    config = json.loads((source.folder / "config.json").read_text(encoding="utf-8"))
    model_types = [config["model_type"]]
    # A vision-language model may hold any language model, which 4.51.3 must support too.
    text_model_type = source.config.get_text_config().model_type
    if text_model_type in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
        model_types.append(text_model_type)
    for model_type in model_types:
        if model_type not in MODEL_TYPES.split():
            raise InputError(
                f"{name} is a {model_type} model, which an Endpoint's transformers 4.51.3 does "
                "not have; bundle it as a Space."
            )
    to_older_config(config, name)  # called only to raise if 4.51.3 could not read the config
