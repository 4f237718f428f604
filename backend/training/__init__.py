"""Training a model from gold: the split, augmentation and fine-tuning."""
