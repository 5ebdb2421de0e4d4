import time

import keras
from common import BATCH, FIXED, STEP_S, data
from keras_common import fit_options, make_model


class OnASlowShare(keras.utils.PyDataset):
    batch = data(BATCH)

    def __len__(self):
        return 5000

    def __getitem__(self, index):
        if not FIXED:
            time.sleep(5 * STEP_S)  # blamed
        return self.batch


make_model().fit(OnASlowShare(), **fit_options())
