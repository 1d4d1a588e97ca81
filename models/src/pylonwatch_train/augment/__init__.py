"""Random augmentations, which reduce overfitting."""
