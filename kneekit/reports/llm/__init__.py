"""The second reader: a language model behind an OpenAI-compatible server, whose every claim is checked.

``prompt`` makes the request from the ``definitions``, ``server`` sends it, and ``completion``, ``answers`` and
``quotes`` check what comes back. ``journal`` keeps it, ``asking`` and ``outcome`` run many calls, and ``reader`` turns
the answers into the readings that the lexicon also gives. ``keys`` and ``redaction`` decide which key is sent, and what
is shown or stored. :mod:`kneekit.vision` sends its own kind of ``questions`` the same way.
"""

from kneekit.reports.llm.errors import LlmError
from kneekit.reports.llm.reader import LlmReadings, ask_about_reports
from kneekit.reports.llm.settings import LlmSettings

__all__ = ["LlmError", "LlmReadings", "LlmSettings", "ask_about_reports"]
