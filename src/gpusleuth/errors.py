"""Expected failures. Each says what went wrong and what to do about it."""


class GpusleuthError(Exception):
    """A failure that is no bug of ours: the command line shows it without a traceback."""

    exit_status = 2

    def __init__(self, message: str, remedy: str = "") -> None:
        super().__init__(message, remedy)
        self.message = message
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.message}\n{self.remedy}" if self.remedy else self.message


class InputError(GpusleuthError):
    """An argument, file or repository cannot be used as given."""


class MissingProgram(GpusleuthError):
    """A program or an optional Python package is not installed, or is too old."""


class CommandFailed(GpusleuthError):
    """A program that gpusleuth relies on ended with an error."""


class CouldNotTell(GpusleuthError):
    """The input is fine, but the evidence supports no answer."""

    exit_status = 3
