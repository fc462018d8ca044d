"""A model that holds another model can be saved and loaded again."""

import os
import tempfile

os.environ["KERAS_BACKEND"] = "numpy"

import keras

inputs = keras.Input((4, 4))
base = keras.Model(inputs, keras.layers.Dense(4)(inputs))
model = keras.Sequential([keras.Input((4, 4)), base])
model.add(keras.layers.GlobalAveragePooling1D())
model.add(keras.layers.Dense(2))

with tempfile.TemporaryDirectory() as folder:
    model.save(f"{folder}/model.keras")
    keras.models.load_model(f"{folder}/model.keras")
