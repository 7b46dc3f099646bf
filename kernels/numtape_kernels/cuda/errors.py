INSTALL = "Install it with: pip install 'numtape[cuda]'"


class DeviceFailure(Exception):
    """Something that the user can mend. The arguments say what happened, and what to do."""
