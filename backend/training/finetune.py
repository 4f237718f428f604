"""Fine-tuning a T5 with the transformers trainer."""

import json
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from transformers import DataCollatorForSeq2Seq, PrinterCallback, Trainer, TrainerCallback, TrainingArguments, set_seed
from transformers.trainer_utils import get_last_checkpoint

from whenwhy.backend.atomic import create_directory, write_file
from whenwhy.backend.engines.integrity import is_intact
from whenwhy.backend.engines.local import hardware
from whenwhy.backend.engines.local.loading import TRAITS_FILE, ModelFiles, translate_load_errors
from whenwhy.backend.errors import UserError
from whenwhy.backend.training.options import TrainOptions
from whenwhy.backend.training.rows import Row

OnStep = Callable[[int, int, list[tuple[int, float]]], None]
"""Called with the step, the number of steps and the loss curve. If it raises, a checkpoint is saved first."""
_LORA_RANK = 16
_CURVE_POINTS = 200


class _StepCallback(TrainerCallback):  # type: ignore[misc]
    """Calls `on_step` after each step. If that raises, it keeps the error, and has the trainer save and stop."""

    def __init__(self, on_step: OnStep) -> None:
        self._on_step = on_step
        self.error: Exception | None = None

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        try:
            self.report_step(state)
        except Exception as error:
            self.error = error
            control.should_save = control.should_training_stop = True

    def report_step(self, state: Any) -> None:
        curve = [(entry["step"], round(entry["loss"], 4)) for entry in state.log_history if "loss" in entry]
        self._on_step(state.global_step, state.max_steps, curve)


def finetune_model(
    start: ModelFiles,
    rows: Sequence[Row],
    options: TrainOptions,
    output_directory: Path,
    *,
    traits: Mapping[str, str],
    device: torch.device,
    on_step: OnStep,
) -> None:
    """Train `start` on `rows` in order, resuming from a checkpoint in `output_directory`, and save the model there."""
    set_seed(options.seed)
    dtype, checkpoints = hardware.pick_dtype(device), output_directory / "checkpoints"
    with translate_load_errors(start.base_name, device):
        model, tokenizer = _load_trainable_model(start, options, device, dtype), start.load_tokenizer()
    step_count = -(-len(rows) // options.batch_size)
    arguments = TrainingArguments(
        str(checkpoints),
        num_train_epochs=1,
        train_sampling_strategy="sequential",
        per_device_train_batch_size=options.batch_size,
        learning_rate=options.learning_rate,
        warmup_steps=options.warmup_steps,
        weight_decay=options.weight_decay,
        bf16=dtype == torch.bfloat16,
        use_cpu=device.type == "cpu",
        dataloader_pin_memory=False,
        logging_steps=max(1, step_count // _CURVE_POINTS),
        save_steps=max(20, step_count // 20),
        save_total_limit=2,
        disable_tqdm=True,
        report_to="none",
        seed=options.seed,
    )
    callback = _StepCallback(on_step)
    trainer = Trainer(
        model,
        arguments,
        data_collator=DataCollatorForSeq2Seq(
            tokenizer, pad_to_multiple_of=8 if any(" " in text for _, text in rows) else None
        ),
        train_dataset=[tokenizer(text, text_target=target, verbose=False) for text, target in rows],
        callbacks=[callback],
    )
    trainer.remove_callback(PrinterCallback)
    try:
        trainer.train(resume_from_checkpoint=_find_last_intact_checkpoint(checkpoints))
    except (RuntimeError, MemoryError) as error:
        if hardware.is_out_of_memory(error):
            raise UserError(f"Training ran out of memory on the {device.type.upper()}. Lower its batch_size.") from None
        raise
    if callback.error:
        raise callback.error
    callback.report_step(trainer.state)

    final_directory = checkpoints / "final"
    shutil.rmtree(final_directory, ignore_errors=True)
    with create_directory(final_directory) as staging_directory:
        if options.tuning == "lora":
            model.peft_config["default"].base_model_name_or_path = start.base_name
            model.to(torch.float16).save_pretrained(staging_directory, save_embedding_layers=False)
            (staging_directory / "README.md").unlink(missing_ok=True)  # peft's empty model card
        else:
            model.save_pretrained(staging_directory)
            tokenizer.save_pretrained(staging_directory)
    for path in list(final_directory.iterdir()):
        path.replace(output_directory / path.name)
    write_file(output_directory / TRAITS_FILE, json.dumps(traits))  # written last: it marks the model as complete
    shutil.rmtree(checkpoints)


def _find_last_intact_checkpoint(checkpoints: Path) -> str | None:
    """Return the last intact checkpoint, and delete the damaged ones after it."""
    while (last := get_last_checkpoint(checkpoints)) and not _is_resumable(Path(last)):
        shutil.rmtree(last)
    return last or None


def _is_resumable(checkpoint: Path) -> bool:
    required = [checkpoint / name for name in ("trainer_state.json", "optimizer.pt", "scheduler.pt")]
    return any(checkpoint.glob("*.safetensors")) and all(
        is_intact(path)
        for path in (*required, *checkpoint.iterdir())
        if path.suffix in (".json", ".safetensors", ".pt", ".pth")
    )


def _load_trainable_model(start: ModelFiles, options: TrainOptions, device: torch.device, dtype: torch.dtype) -> Any:
    if start.load_config().model_type not in ("t5", "mt5", "umt5"):
        raise UserError(f"{start.base_name} is not a T5, so training cannot start from it.")
    if options.tuning == "full":
        return start.load_network(device, torch.float32, dropout_rate=options.dropout).requires_grad_(True)
    network = start.load_network(device, dtype, trainable=True, dropout_rate=options.dropout)
    if start.adapter:
        return network
    lora = LoraConfig(task_type="SEQ_2_SEQ_LM", r=_LORA_RANK, lora_alpha=2 * _LORA_RANK, target_modules="all-linear")
    return get_peft_model(network, lora)
