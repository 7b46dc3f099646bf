"""`custom_jvp` and `custom_vjp`: functions whose derivatives the user writes."""
