"""Job handlers. `tellwhy_worker.handlers` maps each job kind to one of them."""
