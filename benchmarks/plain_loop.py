"""The same network, trained and run as a first PyTorch script would: the peer of kneekit's loop.

It has the usual good habits (worker processes, pinned uint8 batches, mixed precision) and the usual costs: absent slots
are encoded as zeros and masked, the optimiser is the default one, and the loss is read after every step.
"""

import numpy as np
import torch
import torch.nn.functional as F

from kneekit.models.bag import Bag
from kneekit.models.network import KneeModel
from kneekit.models.sampling import window_starts


class Studies(torch.utils.data.Dataset):
    def __init__(self, cache, recipe, training):
        self.studies, self.recipe, self.training = list(cache.values()), recipe, training

    def __len__(self):
        return len(self.studies)

    def __getitem__(self, index):
        """``(looks, windows, channels, size, size)`` images, and each window's presence and slot."""
        image, length, pixels = self.recipe.image, self.recipe.model.window, self.studies[index].pixels
        blank = np.zeros((image.slices, image.size, image.size), np.uint8)
        slots, last = range(len(image.slots)), image.slices - length
        starts = (
            [np.random.randint(last + 1)]
            if self.training
            else window_starts(image.slices, length, self.recipe.predict.groups)
        )
        looks = [[(slot, start) for slot in slots] for start in starts]
        if self.recipe.model.head == "windows" and self.training:
            there = [slot for slot in slots if image.slot_names[slot] in pixels]
            looks = [[(np.random.choice(there), np.random.randint(last + 1)) for _ in range(self.recipe.train.windows)]]
        elif self.recipe.model.head == "windows":
            looks = [[pair for look in looks for pair in look]]
        images = [[pixels.get(image.slot_names[s], blank)[at : at + length] for s, at in look] for look in looks]
        present = [[image.slot_names[slot] in pixels for slot, _ in look] for look in looks]
        return np.array(images), np.array(present), np.array([[slot for slot, _ in look] for look in looks])


class PlainLoop:
    def __init__(self, cache, recipe, device):
        self.model, self.device = KneeModel(recipe).to(device), device
        if recipe.model.trained_blocks != "all":
            self.model.encoder.train_only_last(recipe.model.trained_blocks)
        self.optimiser = torch.optim.AdamW([p for p in self.model.parameters() if p.requires_grad], lr=1e-5)
        on_gpu = device.type == "cuda"
        options = {"num_workers": 4 * on_gpu, "pin_memory": on_gpu, "persistent_workers": on_gpu}
        sizes = {True: recipe.train.batch_size, False: 4 if recipe.model.head == "slots" else 1}
        self.loaders = {
            training: torch.utils.data.DataLoader(Studies(cache, recipe, training), size, shuffle=training, **options)
            for training, size in sizes.items()
        }

    def logits(self, batch):
        images, present, slot = (tensor.to(self.device).flatten(0, 1) for tensor in batch)
        place = torch.arange(present.numel(), device=self.device)
        with torch.autocast("cuda", torch.bfloat16, enabled=self.device.type == "cuda"):
            return self.model(Bag(images.flatten(0, 1), place, present, slot, slot * 0.0)).logits

    def train_epoch(self):
        self.model.train()
        total = 0.0
        for batch in self.loaders[True]:
            logits = self.logits(batch)
            loss = F.binary_cross_entropy_with_logits(logits, torch.full_like(logits, 0.3))
            self.optimiser.zero_grad()
            loss.backward()
            self.optimiser.step()
            total += loss.item()
        return total

    @torch.no_grad()
    def predict(self):
        self.model.eval()
        return [self.logits(batch).sigmoid().cpu() for batch in self.loaders[False]]
