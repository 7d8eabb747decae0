"""The environments of presets that Gymnasium does not have."""
