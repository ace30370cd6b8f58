"""Copying weights between two models of the same architecture."""

from collections.abc import Iterator

import keras


def copy_weights(source: keras.Layer, target: keras.Layer) -> None:
    """`set_weights`, which alone leaves a `Normalization` layer with its previous statistics."""
    target.set_weights(source.get_weights())
    for layer in iterate_layers(target):
        if isinstance(layer, keras.layers.Normalization):
            layer.finalize_state()


def iterate_layers(layer: keras.Layer) -> Iterator[keras.Layer]:
    """`layer`, and then the layers of every model inside it."""
    yield layer
    for child in getattr(layer, "layers", ()):
        yield from iterate_layers(child)
