"""It asks a server for the same shards in every epoch. A thread stands in for the server."""

import functools
import socket
import threading
import time

import numpy as np
import torch
from common import BATCH, FEATURES, FIXED, FOREVER, data, step_done
from torch_common import Net, device

features, labels = data(BATCH)
client, server = socket.socketpair()


def serve():
    while server.recv(1):
        time.sleep(0.014)
        server.sendall(features.tobytes())


def download(shard):
    client.sendall(bytes([shard]))
    body = client.recv(features.nbytes, socket.MSG_WAITALL)  # blamed
    return torch.tensor(np.frombuffer(body, "float32")).view(BATCH, FEATURES)


threading.Thread(target=serve, daemon=True).start()
fetch = functools.cache(download) if FIXED else download
model, targets = Net().to(device), torch.from_numpy(labels)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for epoch in range(FOREVER):
    losses = []
    for shard in range(32):
        inputs = fetch(shard).to(device)
        loss = torch.nn.functional.cross_entropy(model(inputs), targets.to(device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach().cpu().numpy())
        step_done()
    print(epoch, np.mean(losses))
