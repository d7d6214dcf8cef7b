"""What can go wrong. Each message names the cause and what to do about it."""


class KanidentError(Exception):
    """The base of every error that kanident raises on purpose."""

    code = "error"


class OptionError(KanidentError):
    """An option is unknown, out of bounds, or contradicts another."""

    code = "invalid_option"


class RecordError(KanidentError):
    """The upload holds no record that can be used."""

    code = "unusable_record"


class RecordTooLargeError(RecordError):
    """The upload is past a stated limit."""

    code = "record_too_large"


class IdentificationError(KanidentError):
    """The record was read, but no model could be fitted to it."""

    code = "identification_failed"


class ModelError(KanidentError):
    """The model does not suit what was asked of it, such as a tuning rule or an export."""

    code = "unsuitable_model"
