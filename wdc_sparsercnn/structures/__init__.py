"""The values that steps hand each other, and their geometry."""
