from .process import Process as Process
