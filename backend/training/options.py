"""The training options and presets."""

from typing import Any, Literal

from pydantic import Field

from whenwhy.backend.methods.base import Options


class TrainOptions(Options):
    """The options that every trainer has."""

    start: str = Field("", description="The model to start from; empty for the current default")
    epochs: int = Field(3, ge=1, le=1000, description="Passes over the gold examples")
    steps: int = Field(0, ge=0, le=10**6, description="Train for exactly this many steps; 0 to go by epochs")
    learning_rate: float = Field(3e-4, gt=0, lt=1, description="At its peak; it then falls to zero")
    warmup_steps: int = Field(0, ge=0, le=10**6, description="Steps over which the learning rate rises")
    batch_size: int = Field(4, ge=1, le=1024, description="Examples a step")
    weight_decay: float = Field(0.01, ge=0, lt=1, description="AdamW's weight decay")
    dropout: float = Field(0, ge=0, lt=1, description="T5's dropout rate")
    tuning: Literal["lora", "full"] = Field("lora", description="Train a small adapter, or every weight")
    seed: int = Field(0, ge=0, lt=2**32, description="Decides the order of examples and a new adapter's first weights")


class ContextOptions(TrainOptions):
    """The options of the time and place trainer."""

    format: Literal["auto", "marked", "authors"] = Field(
        "auto", description="The prompt format; auto keeps the starting model's"
    )
    vary: bool = Field(False, description="Show some examples in a smaller window, or with a shorter event")
    mend: bool = Field(False, description="Complete a value that stops a letter short, and drop its full stop")
    everyday_epochs: int = Field(0, ge=0, le=1000, description="Passes over the built-in everyday examples")
    paraphrases: int = Field(0, ge=0, le=20, description="Paraphrases to ask for, of each training passage")
    generated: int = Field(0, ge=0, le=10_000, description="New passages to ask for")
    model_made_epochs: int = Field(2, ge=0, le=1000, description="Passes over paraphrased and generated examples")
    writer: str = Field("", description="The model that writes those; empty for the default chat model")


class OrderOptions(TrainOptions):
    """The options of the order trainer."""

    learning_rate: float = Field(5e-4, gt=0, lt=1, description="At its peak; it then falls to zero")
    batch_size: int = Field(16, ge=1, le=1024, description="Examples a step")
    most_examples: int = Field(10_000, ge=1, le=10**8, description="Stop after this many pairs, whatever the epochs")
    compared: int = Field(100, ge=1, le=10**6, description="Compare the models on this many random held-out graphs")


CONTEXT_PRESETS: dict[str, dict[str, Any]] = {
    "corrections": {},
    "adapter": {
        "start": "google/flan-t5-base",
        "epochs": 6,
        "learning_rate": 1e-3,
        "warmup_steps": 20,
        "batch_size": 8,
        "vary": True,
        "mend": True,
        "everyday_epochs": 4,
    },
    "paper": {
        "start": "google-t5/t5-base",
        "steps": 10_000,
        "learning_rate": 3e-5,
        "batch_size": 4,
        "weight_decay": 0.1,
        "dropout": 0.1,
        "tuning": "full",
        "format": "authors",
        "model_made_epochs": 3,
    },
}
