"""Where a run fails."""

from workbench.api.base import Base


class SliceMethods(Base):
    pass
