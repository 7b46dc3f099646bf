"""`custom_jvp` and `custom_vjp`: functions whose derivatives the user writes."""

from numtape.transforms.custom.functions import custom_jvp, custom_vjp

__all__ = ["custom_jvp", "custom_vjp"]
