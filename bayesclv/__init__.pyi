from . import datasets as datasets
from .notices import Notice as Notice
