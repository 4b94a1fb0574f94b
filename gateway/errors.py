"""Failures that are explained to the user in one message, with no traceback."""


class GatewayError(Exception):
    """Its message names the cause and, where there is one, the fix."""


class UnreadableImage(GatewayError):
    """A file that cannot be scored as it is. The message holds nothing about the patient."""
