"""Finding the answer in a model's reply, without a look at the reference."""
