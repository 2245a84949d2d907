"""Tiny sentence-transformers models with random weights."""

import pytest

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"abcqp:", "query", "passage"]


def save_model(folder, *, template=None, dtype="float32", **options):
    """Return the model's folder, and the model as its own library runs it in float32."""
    library = pytest.importorskip("sentence_transformers")
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    sizes = {"hidden_size": 8, "intermediate_size": 8, "max_position_embeddings": 8}
    config = BertConfig(vocab_size=len(WORDS), num_hidden_layers=1, num_attention_heads=1, **sizes)
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        BertModel(config).save_pretrained(folder / "bert")
    tokenizer = BertTokenizer({word: i for i, word in enumerate(WORDS)}, chat_template=template)
    tokenizer.save_pretrained(folder / "bert")
    model = library.SentenceTransformer(str(folder / "bert"), device="cpu", **options)
    model.to(getattr(torch, dtype)).save(str(folder / "model"), create_model_card=False)
    return folder / "model", model.float()
