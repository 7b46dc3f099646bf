class DeviceFailure(Exception):
    """Something that the user can mend. The arguments say what happened, and what to do."""
