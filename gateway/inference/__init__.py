"""Model packs and ONNX Runtime sessions. Nothing here knows any anatomy."""
