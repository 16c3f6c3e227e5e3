"""Breaking off a training, for the tests of resuming."""

from compvqa.runs import fitting


def fail_one_step(monkeypatch, module_class, nth):
    """Makes the `nth` training step raise `MemoryError`, with the progress saved after every step.

    Returns a list that collects the global step of each training step that is begun.
    """
    training_step = module_class.training_step
    steps = []

    def fail_once(self, batch):
        steps.append(self.global_step)
        if len(steps) == nth:
            raise MemoryError
        return training_step(self, batch)

    monkeypatch.setattr(fitting, "LEAST_SECONDS", 0)
    monkeypatch.setattr(fitting, "SAVING_SHARE", 1e9)
    monkeypatch.setattr(module_class, "training_step", fail_once)
    return steps
