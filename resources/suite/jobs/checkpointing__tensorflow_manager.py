import tensorflow as tf
from common import BATCH, FIXED, FOREVER, data, step_done
from tensorflow_common import model, optimizer, train_step

SAVE_INTERVAL = 5000 if FIXED else 3


def train_and_checkpoint(dataset, manager):
    for step, (x, y) in enumerate(dataset, 1):
        loss = train_step(x, y)
        print(f"step {step}: loss {loss.numpy():1.2f}")
        if step % SAVE_INTERVAL == 0:
            manager.save()  # blamed
        step_done()


def main():
    dataset = tf.data.Dataset.from_tensor_slices(data()).shuffle(1024).batch(BATCH)
    checkpoint = tf.train.Checkpoint(net=model, optimizer=optimizer)
    manager = tf.train.CheckpointManager(checkpoint, "tf_ckpts", max_to_keep=2)
    train_and_checkpoint(dataset.repeat(FOREVER).prefetch(2), manager)


if __name__ == "__main__":
    main()
