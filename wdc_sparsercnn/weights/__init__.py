"""The shipped model: see docs/model_card.md."""
