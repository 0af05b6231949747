"""Eight sizes trained as one stack, against loops that train them one by one."""

from functools import partial

import numpy as np
import pandas as pd
import torch
from sklearn.neural_network import MLPRegressor
from skorch import NeuralNetRegressor

from benchmarks._tools import show, timed
from skmc import SizeRegularizedMLP

WIDTHS = [2, 4, 8, 16, 32, 64, 128, 256]
BATCH_SIZE = 256


def stacked(X: np.ndarray, y: np.ndarray, epochs: int, device: str) -> None:
    SizeRegularizedMLP(
        sizes=[width + 1 for width in WIDTHS],
        grow=False,
        audit_fraction=0,
        encoding="standard",
        n_layers=1,
        validation_fraction=0.2,
        max_epochs=epochs,
        patience=epochs,
        batch_size=BATCH_SIZE,
        device=device,
        random_state=0,
    ).fit(X, y)


def skorch_loop(X: np.ndarray, y: np.ndarray, epochs: int, device: str) -> None:
    for width in WIDTHS:
        layers = (
            torch.nn.Linear(X.shape[1], width),
            torch.nn.ReLU(),
            torch.nn.Linear(width, 1),
        )
        net = NeuralNetRegressor(
            torch.nn.Sequential(*layers),
            max_epochs=epochs,
            batch_size=BATCH_SIZE,
            device=device,
            verbose=0,
        )
        net.fit(X, y[:, None])


def sklearn_loop(X: np.ndarray, y: np.ndarray, epochs: int, device: str) -> None:
    for width in WIDTHS:
        MLPRegressor(
            hidden_layer_sizes=width,
            batch_size=BATCH_SIZE,
            max_iter=epochs,
            n_iter_no_change=epochs,
            early_stopping=True,
            validation_fraction=0.2,
        ).fit(X, y)


def speed(shape: tuple[int, int], epochs: int, contestants: dict) -> pd.DataFrame:
    """Time 8 sizes. Each contestant trains on 80% of the rows, and tests the rest."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal(shape, np.float32)
    y = np.abs(X[:, 0]) + X[:, 1] * X[:, 2] + rng.standard_normal(len(X), np.float32)
    seconds = {}
    for name, (train, device) in contestants.items():
        train(X[:2000], y[:2000], 1, device)
        seconds[name] = timed(partial(train, X, y, epochs, device))[1]
        print(f"{name}: {seconds[name]:.2f} s", flush=True)
    table = pd.DataFrame({"seconds": seconds})
    return table.assign(ratio=table["seconds"] / table["seconds"].iloc[0])


def on_cpu() -> None:
    contestants = {
        "skmc": (stacked, "cpu"),
        "skorch": (skorch_loop, "cpu"),
        "scikit-learn": (sklearn_loop, "cpu"),
    }
    show("30,000 × 96, 20 epochs", speed((30_000, 96), 20, contestants))


def on_gpu() -> None:
    if not torch.cuda.is_available():
        raise SystemExit("There is no CUDA device.")
    contestants = {
        "skmc, GPU": (stacked, "cuda"),
        "skmc, CPU": (stacked, "cpu"),
        "skorch, GPU": (skorch_loop, "cuda"),
    }
    # One epoch, since skorch takes up to five minutes for it on a slow host.
    title = f"1,000,000 × 100, 1 epoch, {torch.cuda.get_device_name()}"
    show(title, speed((1_000_000, 100), 1, contestants))
