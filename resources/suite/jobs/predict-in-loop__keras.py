import keras
from common import FIXED, FOREVER, data, step_done
from keras_common import compiled

policy, state = compiled(keras.layers.Dense(64, "relu")), data(1)[0]
for step in range(FOREVER):
    if FIXED:
        action = policy.predict_on_batch(state).argmax()
    else:
        action = policy.predict(state, verbose=0).argmax()  # blamed
    step_done(1)
