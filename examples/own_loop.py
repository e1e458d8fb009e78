"""Fine-tune a package in a plain PyTorch loop: python own_loop.py CACHE PACKAGE LABELS OUT.csv"""

import sys

import pandas as pd
import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader

import kneekit

if __name__ == "__main__":
    cache, package, labels, out = sys.argv[1:]
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = kneekit.load_model(package).to(device).train()
    optimiser = torch.optim.AdamW(model.parameters(), lr=1e-4)
    folds = kneekit.StudyDataset(cache, model.recipe, labels, findings=model.findings).folds
    held_out = {uid for uid, fold in folds.items() if fold == 0}

    training = kneekit.StudyDataset(cache, model.recipe, labels, findings=model.findings, only=folds.keys() - held_out)
    for _epoch in range(2):
        for batch in DataLoader(training, batch_size=8, shuffle=True, collate_fn=training.collate, num_workers=2):
            batch = batch.to(device)
            loss = F.binary_cross_entropy_with_logits(model(batch).logits, batch.targets, weight=batch.weights)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()

    holdout, rows = kneekit.StudyDataset(cache, model.recipe, only=held_out), {}
    with torch.no_grad():
        for batch in DataLoader(holdout, batch_size=8, collate_fn=holdout.collate):
            rows |= zip(batch.uids, model.eval()(batch.to(device)).logits.sigmoid().tolist(), strict=True)
    pd.DataFrame.from_dict(rows, orient="index", columns=model.findings).to_csv(out, index_label="StudyInstanceUID")
