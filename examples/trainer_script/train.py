"""A tiny BERT that learns whether the first token is odd, with Hugging Face's Trainer."""

import torch
import transformers

(arguments,) = transformers.HfArgumentParser(
    transformers.TrainingArguments
).parse_args_into_dataclasses()
transformers.set_seed(arguments.seed)
sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
config = transformers.BertConfig(vocab_size=8, num_hidden_layers=1, **sizes)
examples = [{"input_ids": row, "labels": row[0] % 2} for row in torch.randint(8, (192, 4))]
trainer = transformers.Trainer(
    transformers.BertForSequenceClassification(config),
    arguments,
    train_dataset=examples[:128],
    eval_dataset=examples[128:],
    compute_metrics=lambda seen: {"accuracy": (seen[0].argmax(1) == seen[1]).mean()},
)
trainer.train()
trainer.save_state()
