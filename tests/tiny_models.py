"""Small, randomly initialised models, saved as `save_pretrained` saves any other."""

import string

import tokenizers
import torch
import transformers

SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 48}
VOCABULARY = {token: number for number, token in enumerate(["<s>", "<pad>", "</s>", "<unk>", *string.printable])}
TEXT = SIZES | {"vocab_size": len(VOCABULARY), "max_position_embeddings": 128}
VISION = SIZES | {"image_size": 32, "patch_size": 8}
MODELS = {
    "bert": lambda: transformers.BertForMaskedLM(transformers.BertConfig(**TEXT)),
    "roberta": lambda: transformers.RobertaModel(transformers.RobertaConfig(**TEXT)),
    "llama": lambda: transformers.LlamaForCausalLM(transformers.LlamaConfig(**TEXT)),
    "gpt2": lambda: transformers.GPT2LMHeadModel(transformers.GPT2Config(**TEXT)),
    "t5": lambda: transformers.T5EncoderModel(transformers.T5Config(**SIZES, vocab_size=len(VOCABULARY), d_ff=48)),
    "vit": lambda: transformers.ViTForImageClassification(transformers.ViTConfig(**VISION)),
    "clip": lambda: transformers.CLIPModel(transformers.CLIPConfig(text_config=SIZES, vision_config=VISION)),
    "resnet": lambda: transformers.ResNetModel(
        transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1])
    ),
}
IMAGE_MODELS = ("vit", "clip", "resnet")


CHAT_TEMPLATE = (
    "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant\n{% endif %}"
)


def save_chat(folder, config=transformers.LlamaConfig, seed=0, template=CHAT_TEMPLATE, **settings):
    """A language model that reads a byte to a token. Its weights are large, so that the prompt moves its replies."""
    torch.manual_seed(seed)
    names = ["<s>", "</s>", *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())]
    sizes = SIZES | {"vocab_size": len(names), "max_position_embeddings": 4096, "num_key_value_heads": 1}
    sizes |= {"bos_token_id": 0, "eos_token_id": 1, "initializer_range": 0.2}
    transformers.AutoModelForCausalLM.from_config(config(**sizes | settings)).save_pretrained(folder)
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({name: at for at, name in enumerate(names)}, []))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    special = {"bos_token": "<s>", "eos_token": "</s>", "chat_template": template}
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **special).save_pretrained(folder)
    return folder


def save(kind, folder, seed=0):
    """Text is read a character to a token. Causal models get a start token, and the others an end token too."""
    torch.manual_seed(seed)
    MODELS[kind]().save_pretrained(folder)
    if kind in IMAGE_MODELS:
        transformers.ViTImageProcessorPil(size={"height": 32, "width": 32}).save_pretrained(folder)
        return folder
    causal = kind in ("llama", "gpt2")
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(VOCABULARY, [], unk_token="<unk>"))
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        "<s> $A" if causal else "<s> $A </s>", special_tokens=[("<s>", 0), ("</s>", 2)]
    )
    special = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>", "pad_token": None if causal else "<pad>"}
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **special).save_pretrained(folder)
    return folder
