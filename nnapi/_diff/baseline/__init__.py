"""What quantizing, or converting to float16, cost a model, layer by layer."""
