# The public names. lazy_loader reads this file too, so each is listed only here.

from .comparison.interval import SampleSize as SampleSize
from .comparison.interval import auc_interval as auc_interval
from .confusion import Rates as Rates
from .confusion import dependence as dependence
from .errors import Caution as Caution
from .errors import LabError as LabError
from .explorer.pixel import pixel_minimum as pixel_minimum
from .explorer.toy import sweep_toy as sweep_toy
from .explorer.toy import train_toy as train_toy
from .fusion.bwa import BayesianWeightedAverage as BayesianWeightedAverage
from .fusion.dawid_skene import DawidSkene as DawidSkene
from .fusion.votes import Votes as Votes
from .learning.loss import ConfusionLoss as ConfusionLoss
from .learning.settings import ConfusionSettings as ConfusionSettings
from .simulation.methods import simulate as simulate
from .simulation.sources import Scenario as Scenario
from .simulation.sources import Source as Source
from .workflows.agree import agree as agree
from .workflows.compare import compare as compare
from .workflows.explore import explore as explore
from .workflows.fuse import fuse as fuse
from .workflows.plan import plan as plan
from .workflows.sources import write_sources as write_sources
from .workflows.train import train_on_sources as train_on_sources
