"""Simulators. They share no code with the fits, so one mistake cannot cancel itself."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
