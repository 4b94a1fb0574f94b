"""The way in: who may call, and what is kept of what they send."""
