from .notices import Notice as Notice
