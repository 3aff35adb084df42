"""The reports: on one model, on one data set, and a comparison of models. Each is one file that opens offline."""

from duskdet.web.pages.check import check_page
from duskdet.web.pages.comparison import comparison_page
from duskdet.web.pages.evaluation import evaluation_page
from duskdet.web.pages.origin import command

__all__ = ["check_page", "command", "comparison_page", "evaluation_page"]
