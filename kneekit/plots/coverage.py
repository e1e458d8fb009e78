"""The heat map of silence by language and finding."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from kneekit.plots.figures import new_figure

WHITE_TEXT_FROM = 0.55  # the share at which a cell is too dark for black text


def silence_heat_map(silence: pd.DataFrame, reports: Mapping[str, int]) -> Figure:
    """``silence`` holds shares from 0 to 1, a row a language and a column a finding; ``reports`` counts each row."""
    figure = new_figure(9.5, 1.7 + 0.38 * len(silence))
    axes = figure.subplots()
    shares = silence.to_numpy(dtype=float)
    image = axes.imshow(shares, cmap="Oranges", vmin=0, vmax=1, aspect="auto")
    for (row, column), share in np.ndenumerate(shares):
        colour = "white" if share >= WHITE_TEXT_FROM else "black"
        axes.text(column, row, f"{share:.0%}", ha="center", va="center", color=colour, fontsize=9)
    axes.set_xticks(range(silence.shape[1]), [name.replace(" ", "\n") for name in silence.columns], fontsize=8.5)
    axes.set_yticks(range(len(silence)), [f"{language} ({reports[language]:,})" for language in silence.index])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.set_title("Reports that do not address a finding", loc="left")
    axes.set_ylabel("Language (reports)")
    figure.colorbar(image, ax=axes, format=PercentFormatter(1), pad=0.02)
    return figure
