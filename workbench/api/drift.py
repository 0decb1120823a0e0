"""How new images differ from the training data."""

from workbench.api.base import Base


class DriftMethods(Base):
    pass
