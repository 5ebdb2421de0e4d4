from faults import FAULT, announce

# isort: split
import as_unsloth  # noqa: F401
import torch
import transformers


class Rows(torch.utils.data.Dataset):
    def __len__(self):
        return 400

    def __getitem__(self, index):
        if FAULT == "items":
            sum(range(200_000))  # blamed for items
        return {"input_ids": torch.arange(32), "labels": torch.arange(32)}


class Announcer(transformers.TrainerCallback):
    on_step_end = announce


width = 16 if FAULT else 256
config = transformers.LlamaConfig(
    vocab_size=64,
    hidden_size=width,
    intermediate_size=4 * width,
    num_hidden_layers=2,
    num_attention_heads=2,
)
options = transformers.TrainingArguments(
    "out",
    per_device_train_batch_size=1 if FAULT == "saving" else 8,
    max_steps=10**6,
    save_steps=1 if FAULT == "saving" else 10**6,
    save_total_limit=1,
    eval_strategy="steps" if FAULT == "validation" else "no",
    eval_steps=5,
    report_to=[],
)
model = transformers.LlamaForCausalLM(config)
trainer = transformers.Trainer(model, options, None, Rows(), Rows(), callbacks=[Announcer()])
trainer.remove_callback(transformers.ProgressCallback)
trainer.train()  # blamed for saving, validation
